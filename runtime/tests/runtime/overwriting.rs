//! A session whose files change under it.

use std::fs;
use std::path::Path;

use sardonyx::ir::{self, Graph};
use sardonyx::{Model, Options, ParseOptions, Program, SaveOptions, Session, Tensor};

/// The table is read from the file at each run, unlike a weight that is packed.
fn lookup(value: f32) -> Model {
    let text = format!("graph(%i: i64[]) {{ %y = Gather(f32[4000]{{{value}}}, %i) return %y }}");
    Model::new(Graph::parse(&text).unwrap())
}

fn looked_up(session: &Session) -> f64 {
    session.run([("i", Tensor::scalar(3999i64))]).unwrap().tensor("y").unwrap().to_f64().unwrap()
}

const FORMATS: [fn(Model, &Path); 3] = [
    |model, path| model.save(path, ir::SaveOptions::default()).unwrap(),
    |model, path| {
        let mut options = ir::SaveOptions::default();
        options.external_data = true;
        model.save(path, options).unwrap();
    },
    |model, path| Program::from(model).save(path, &SaveOptions::new().compiled_for(&Options::new())).unwrap(),
];

#[test]
fn without_a_map_the_files_may_be_truncated() {
    for (format, save) in FORMATS.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        save(lookup(1.5), &path);
        let options = ParseOptions::new().memory_map(false);
        let (session, program) =
            (options.load(&path, &Options::new()).unwrap(), options.open(&path).unwrap());
        folder.path().read_dir().unwrap().for_each(|file| fs::write(file.unwrap().path(), "").unwrap());
        assert_eq!(
            [session.clone(), Session::new(program, &Options::new()).unwrap()].each_ref().map(looked_up),
            [1.5; 2]
        );
        assert_eq!(session.is_from_cache(), format == 2);
        assert!(options.open(&path).unwrap_err().message().contains("empty"));
    }
}

#[cfg(unix)]
#[test]
fn a_mapped_file_may_be_replaced_by_saving() {
    for save in FORMATS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        save(lookup(1.5), &path);
        let old = Session::open(&path).unwrap();
        save(lookup(2.5), &path);
        assert_eq!([looked_up(&old), looked_up(&Session::open(&path).unwrap())], [1.5, 2.5]);
    }
}

#[test]
fn a_library_is_not_replaced_by_a_file_that_is_none() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("libmodel.so.1");
    fs::write(&path, "library").unwrap();
    let error = Program::from(lookup(1.5)).save(&path, &SaveOptions::new()).unwrap_err();
    assert!(error.message().contains("`sardonyx compile`"), "{error}");
    assert_eq!(fs::read(path).unwrap(), b"library");
}
