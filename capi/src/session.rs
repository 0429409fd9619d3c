//! Making sessions, and asking about them.

use std::path::Path;

use sardonyx::{ParseOptions, Port, Result, Session};
use serde_json::json;

use crate::boundary::{item, named};
use crate::embedded::Embedded;
use crate::options::{Options, read};
use crate::program::Program;
use crate::shape::Shape;

fn for_loading(options: Option<&Options>) -> Result<(ParseOptions, sardonyx::Options)> {
    read(options, |options| Ok((options.parsing()?, options.compiling()?)))
}

fn shape_of(ports: &[Port], name: &str) -> Result<Shape> {
    let port = named(ports, Port::name, name)?;
    Shape::of(port.fact(), port.shape().cloned())
}

api!(
    /// Compiles every entry point of a program, with options for compiling, and selects the default one.
    #[gives(session)]
    fn sardonyx_session_create(program: &Program, options: Option<&Options>) -> Result<Session> {
        Session::new(program.snapshot(), &read(options, |options| options.compiling())?)
    }

    /// Reads and compiles a file, with options for both. A cache that suits this machine is mapped instead.
    #[gives(session)]
    fn sardonyx_session_open(path: &Path, options: Option<&Options>) -> Result<Session> {
        let (parse, compile) = for_loading(options)?;
        parse.load(path, &compile)
    }

    /// Likewise from a copy of a file's bytes.
    #[gives(session)]
    fn sardonyx_session_parse(#[count(size)] data: &[u8], options: Option<&Options>) -> Result<Session> {
        let (parse, compile) = for_loading(options)?;
        parse.load_bytes(data.to_vec(), &compile)
    }

    /// Likewise from the program in a library that `sardonyx compile` wrote, whose weights are used where they lie.
    /// Without `embedded`, that is the library which holds this function.
    #[gives(session)]
    fn sardonyx_session_open_embedded(
        embedded: Option<&Embedded>,
        options: Option<&Options>,
    ) -> Result<Session> {
        let (parse, compile) = for_loading(options)?;
        parse.load_bytes(embedded.unwrap_or(Embedded::own()).program()?, &compile)
    }

    /// The same compiled program at another entry point.
    #[gives(selected)]
    fn sardonyx_session_select(session: &Session, entry_point: &str) -> Result<Session> {
        session.select(entry_point)
    }

    /// How many entry points there are.
    #[gives(count)]
    fn sardonyx_session_entry_point_count(session: &Session) -> Result<usize> {
        Ok(session.entry_points().len())
    }

    /// The name of one. The first is the default.
    #[gives(name)]
    fn sardonyx_session_entry_point_name(session: &Session, index: usize) -> Result<String> {
        item(&session.entry_points(), index).map(|&name| name.to_owned())
    }

    /// How many inputs there are, those with a default included.
    #[gives(count)]
    fn sardonyx_session_input_count(session: &Session) -> Result<usize> {
        Ok(session.inputs().len())
    }

    /// The name of one, in the model's order.
    #[gives(name)]
    fn sardonyx_session_input_name(session: &Session, index: usize) -> Result<String> {
        Ok(item(session.inputs(), index)?.name().to_owned())
    }

    /// The shape of one that is a tensor.
    #[gives(shape)]
    fn sardonyx_session_input_shape(session: &Session, name: &str) -> Result<Shape> {
        shape_of(session.inputs(), name)
    }

    /// The inputs that have no default: [{"name":"image","type":"f32","dims":[-1,28,28]}].
    #[gives(json)]
    fn sardonyx_session_input_signature(session: &Session) -> Result<String> {
        Ok(session.input_signature())
    }

    /// How many outputs there are.
    #[gives(count)]
    fn sardonyx_session_output_count(session: &Session) -> Result<usize> {
        Ok(session.outputs().len())
    }

    /// The name of one, in the model's order.
    #[gives(name)]
    fn sardonyx_session_output_name(session: &Session, index: usize) -> Result<String> {
        Ok(item(session.outputs(), index)?.name().to_owned())
    }

    /// The shape of one that is a tensor, as far as it is known before a run.
    #[gives(shape)]
    fn sardonyx_session_output_shape(session: &Session, name: &str) -> Result<Shape> {
        shape_of(session.outputs(), name)
    }

    /// The outputs, in the form of the inputs' signature.
    #[gives(json)]
    fn sardonyx_session_output_signature(session: &Session) -> Result<String> {
        Ok(session.output_signature())
    }

    /// An object with "entry_point", "tag", "target", "isa", "threads", "from_cache", the model's "metadata", and the
    /// "cpu_nodes" that a GPU leaves to the host.
    #[gives(json)]
    fn sardonyx_session_describe(session: &Session) -> Result<String> {
        let metadata = serde_json::Value::from_iter(session.metadata().metadata.iter().cloned());
        let description = json!({
            "entry_point": session.entry_point(), "tag": session.tag(), "target": session.target().to_string(),
            "isa": session.isa(), "threads": session.threads(), "from_cache": session.is_from_cache(),
            "metadata": metadata, "cpu_nodes": session.cpu_nodes(),
        });
        Ok(description.to_string())
    }

    /// An object with the "runs" so far, their "latency" in seconds and the "memory" in bytes. With the option
    /// "instrumentation", "nodes" has each one's "node", "operator", "calls" and "seconds", slowest first.
    #[gives(json)]
    fn sardonyx_session_statistics(session: &Session) -> Result<String> {
        let (latency, memory) = (session.latency(), session.memory());
        let node = |node: sardonyx::NodeTime| json!({"node": node.node, "operator": node.operator, "calls": node.calls, "seconds": node.time.as_secs_f64()});
        let nodes = session.instrumentation().map(|all| Vec::from_iter(all.nodes.into_iter().map(node)));
        let statistics = json!({
            "runs": latency.runs,
            "latency": {
                "mean": latency.mean.as_secs_f64(), "median": latency.median.as_secs_f64(),
                "min": latency.min.as_secs_f64(), "max": latency.max.as_secs_f64(),
                "p95": latency.p95.as_secs_f64(), "p99": latency.p99.as_secs_f64(),
            },
            "memory": {
                "packed_weights": memory.packed_weights, "buffers": memory.buffers,
                "device_weights": memory.device_weights, "device_buffers": memory.device_buffers,
                "device_total": memory.device_total,
                "host_total": memory.host_total, "host_available": memory.host_available,
            },
            "nodes": nodes,
        });
        Ok(statistics.to_string())
    }

    /// The compiled steps with their kernels and buffers, for people to read.
    #[gives(text)]
    fn sardonyx_session_to_string(session: &Session) -> Result<String> {
        Ok(session.plan().to_string())
    }

    /// Frees the buffers that runs have grown. The next run allocates what it needs.
    fn sardonyx_session_release_buffers(session: &Session) -> Result<()> {
        session.release_buffers();
        Ok(())
    }
);
