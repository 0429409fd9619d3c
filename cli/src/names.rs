//! Names that a user mistyped.

use anyhow::{Result, bail};
use sardonyx::Port;

/// The most names that a message lists.
const LISTED: usize = 12;

/// Fails unless `name` is among the `known` ones, suggesting the nearest. `what` says what they name.
pub(crate) fn check<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let known: Vec<_> = known.into_iter().collect();
    if known.contains(&name) {
        return Ok(());
    }
    let listed = match known.len() {
        0 => format!("it has no {what}s"),
        1..=LISTED => format!("its {what}s are {known:?}"),
        count => format!("its {count} {what}s begin with {:?}", &known[..LISTED]),
    };
    match nearest(name, &known) {
        Some(meant) => bail!("the model has no {what} {name:?}; did you mean {meant:?}?\n  {listed}"),
        None => bail!("the model has no {what} {name:?}; {listed}"),
    }
}

/// The names of the ports that a user is expected to give: an old file lists every weight as an input.
pub(crate) fn of_ports(ports: &[Port]) -> Vec<&str> {
    ports.iter().filter(|port| port.default_value().is_none()).map(Port::name).collect()
}

pub(crate) fn check_port(what: &str, name: &str, ports: &[Port]) -> Result<()> {
    if ports.iter().any(|port| port.name() == name) { Ok(()) } else { check(what, name, of_ports(ports)) }
}

fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let scored = known.iter().map(|&other| (likeness(other), other));
    scored.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}
