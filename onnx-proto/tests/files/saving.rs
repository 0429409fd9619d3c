use std::fs;
use std::path::{Path, PathBuf};

use sardonyx_onnx_proto::{Message, ModelProto, SaveOptions, TensorProto, map_file, write_atomically};
use tempfile::{TempDir, tempdir};

use crate::external::external;
use crate::{assert_mentions, model, tensor, weights};

fn destination() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    (folder, path)
}

fn apart() -> SaveOptions {
    SaveOptions::default().external_data(true)
}

fn files_in(folder: &TempDir) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn unresolved(path: &Path) -> ModelProto {
    ModelProto::from_bytes(map_file(path).unwrap()).unwrap()
}

#[test]
fn a_model_larger_than_the_write_buffer_is_saved_whole() {
    let ((folder, path), model) = (destination(), model(vec![tensor("a", 3_000_001, 1), tensor("b", 5, 2)]));
    model.save(&path, SaveOptions::default()).unwrap();
    assert!(fs::read(&path).unwrap() == model.encode_to_vec());
    assert_eq!(files_in(&folder), [path]);
}

#[test]
fn large_tensors_go_to_an_aligned_data_file() {
    let (_folder, path) = destination();
    let model = model(vec![tensor("a", 5000, 1), tensor("shape", 16, 2), tensor("b", 1024, 3)]);
    model.save(&path, apart()).unwrap();
    let saved = unresolved(&path);
    assert_eq!(weights(&saved).iter().map(TensorProto::is_external).collect::<Vec<_>>(), [true, false, true]);
    assert!(
        weights(&saved)[2].external_data.iter().any(|entry| entry.key == "offset" && entry.value == "8192")
    );
    assert_eq!(ModelProto::open(&path).unwrap(), model);
}

#[cfg(unix)]
#[test]
fn a_model_can_replace_the_files_that_it_is_mapped_from() {
    let (folder, path) = destination();
    let mut expected = vec![tensor("a", 5000, 1), tensor("b", 5000, 2)];
    model(expected.clone()).save(&path, apart()).unwrap();
    for (options, files) in
        [(apart(), 2), (SaveOptions::default(), 1), (SaveOptions::default(), 1), (apart(), 2)]
    {
        let mut mapped = ModelProto::open(&path).unwrap();
        mapped.graph.as_mut().unwrap().initializer.reverse();
        expected.reverse();
        mapped.save(&path, options).unwrap();
        assert_eq!(weights(&mapped), expected);
        assert_eq!(weights(&ModelProto::open(&path).unwrap()), expected);
        assert_eq!(files_in(&folder).len(), files);
    }
}

#[test]
fn a_data_file_is_named_after_its_contents() {
    let (folder, path) = destination();
    let files_after_saving = |seed| {
        model(vec![tensor("a", 5000, seed)]).save(&path, apart()).unwrap();
        files_in(&folder)
    };
    let [first, same, other] = [1, 1, 2].map(files_after_saving);
    assert_eq!((first.len(), other.len()), (2, 2));
    assert_eq!(first, same);
    assert_ne!(first, other);
}

#[test]
fn a_data_file_from_another_tool_is_kept() {
    let (folder, path) = destination();
    let data = folder.path().join("model.onnx.data");
    fs::write(&data, [7; 4]).unwrap();
    fs::write(&path, model(vec![external(&[("location", "model.onnx.data")])]).encode_to_vec()).unwrap();
    model(vec![tensor("a", 5000, 1)]).save(&path, apart()).unwrap();
    assert_eq!(fs::read(data).unwrap(), [7; 4]);
}

#[test]
fn a_failed_save_changes_nothing() {
    let ((folder, path), old) = (destination(), model(vec![tensor("a", 5000, 1)]));
    old.save(&path, apart()).unwrap();
    let before = files_in(&folder);
    let dangling = model(vec![external(&[("location", "w.bin")])]);
    assert_mentions(dangling.save(&path, apart()).unwrap_err(), &["fc_bias", "not been loaded"]);
    assert_mentions(old.save(path.join("out.onnx"), apart()).unwrap_err(), &["cannot write", "out.onnx"]);
    assert_mentions(old.save(&folder, apart()).unwrap_err(), &["directory"]);
    assert_eq!((files_in(&folder), ModelProto::open(&path).unwrap()), (before, old));
}

#[cfg(unix)]
#[test]
fn replacing_a_model_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;

    let (folder, path) = destination();
    fs::write(&path, "").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    model(vec![tensor("a", 5000, 1)]).save(&path, apart()).unwrap();
    let mode = |file: &PathBuf| file.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(files_in(&folder).iter().map(mode).collect::<Vec<_>>(), [0o640; 2]);
}

#[test]
fn a_save_deletes_the_drafts_of_the_dead_but_not_of_the_living() {
    let (folder, path) = destination();
    fs::write(folder.path().join(".sardonyx-killed.draft"), "part").unwrap();
    let other = folder.path().join("other.onnx");
    let mut write = |file: &mut fs::File| {
        std::io::Write::write_all(file, b"whole")?;
        model(vec![tensor("a", 5, 1)]).save(&other, SaveOptions::default()).map_err(std::io::Error::other)
    };
    write_atomically(&path, &mut write).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"whole");
    assert_eq!(files_in(&folder), [path, other]);
}

/// Each writer's data file is the one that the other supersedes.
#[cfg(unix)]
#[test]
fn two_writers_never_delete_the_data_of_the_model_that_stays() {
    let (folder, path) = destination();
    let models = [1, 2].map(|seed| model(vec![tensor("a", 5000, seed)]));
    for _ in 0..30 {
        let path = &path;
        std::thread::scope(|scope| {
            models.iter().for_each(|model| drop(scope.spawn(move || model.save(path, apart()).unwrap())));
        });
        assert!(models.contains(&ModelProto::open(path).unwrap()));
        assert_eq!(files_in(&folder).len(), 2);
    }
}
