//! `sardonyx devices`

use std::io::Write;

use anyhow::Result;
use sardonyx::Target;
use serde_json::json;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  sardonyx devices --json")]
pub(crate) struct Devices {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let survey = Target::survey();
        if self.json {
            let entry = |(target, found): &(Target, sardonyx::Result<sardonyx::Device>)| match found {
                Ok(device) => {
                    json!({"target": target.to_string(), "available": true, "description": device.description})
                }
                Err(error) => {
                    json!({"target": target.to_string(), "available": false, "reason": error.to_string()})
                }
            };
            return Ok(writeln!(out, "{:#}", survey.iter().map(entry).collect::<serde_json::Value>())?);
        }
        for (target, found) in survey {
            let text = found.map_or_else(|error| format!("missing: {error}"), |device| device.description);
            writeln!(out, "{:8}{}", target.to_string(), text.replace('\n', "\n        "))?;
        }
        Ok(())
    }
}
