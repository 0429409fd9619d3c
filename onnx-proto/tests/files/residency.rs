use std::fs;

use sardonyx_onnx_proto::{ModelProto, SaveOptions, release_pages};
use tempfile::tempdir;

use crate::{model, tensor, weights};

/// The resident bytes of the mapping that holds `bytes`.
fn resident(bytes: &[u8]) -> usize {
    let holds_bytes = |line: &str| {
        let mut bounds = line.split(['-', ' ']).map_while(|word| usize::from_str_radix(word, 16).ok());
        bounds
            .next()
            .zip(bounds.next())
            .is_some_and(|(start, end)| (start..end).contains(&bytes.as_ptr().addr()))
    };
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let line =
        maps.lines().skip_while(|line| !holds_bytes(line)).find(|line| line.starts_with("Rss:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}

#[test]
fn weights_are_resident_only_from_reading_until_release() {
    const SIZE: usize = 32 << 20;
    let (folder, original) = (tempdir().unwrap(), tensor("w", SIZE, 0));
    let path = folder.path().join("model.onnx");
    for external in [false, true] {
        model(vec![original.clone()]).save(&path, SaveOptions::default().external_data(external)).unwrap();
        let model = ModelProto::open(&path).unwrap();
        let data = &weights(&model)[0].raw_data;
        // The kernel maps up to a huge page around each byte that is read.
        assert!(resident(data) < SIZE / 4);
        assert!(*data == original.raw_data);
        assert!(resident(data) > SIZE / 2);
        release_pages(data);
        assert!(resident(data) < SIZE / 4);
        assert!(*data == original.raw_data);
    }
}

#[test]
fn other_memory_is_left_alone() {
    let heap = vec![7; 1 << 20];
    release_pages(&heap);
    release_pages(&[]);
    assert!(heap.iter().all(|&byte| byte == 7));
}
