//! Values typed on the command line, and JSON, CSV and label files as people save them.

use serde_json::json;

use crate::Sandbox;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn untidy_tables_give_the_clean_result() {
    let sandbox = Sandbox::echo("f32[n, 2]");
    let read = |file: &[u8], flags: &[&str]| {
        sandbox.write("in.csv", file);
        sandbox.echoed(&[&["-i", "in.csv"], flags].concat())
    };
    let clean = json!([[1.5, -2.0], [1234.25, 4.0]]);
    for file in [
        "1.5,-2\n1234.25,4",
        "\u{feff}1.5,-2\r\n1234.25,4\r\n",
        "1.5,-2\r1234.25,4\r",
        "1,5;-2\n1234,25;4\n",
        "sep=;\n1,5;-2\n1.234,25;4\n",
        "\"1,5\",-2\n\"1 234,25\",4\n",
        "1.5,-2\n\"1,234.25\",4\n",
        "Readings; May, 2024\n\nwidth;height\n1,5;-2\n;\n\n1234,25;4;\n;\n",
        "width\theight\n1.5\t−2\n1234.25\t4\n",
        "# from numpy\n1.5e0 -2\n 1234.25   4\n",
        ",0,1\n0,1.5,-2\n1,1234.25,4\n",
        ", 1.5, -2\n, 1234.25, 4\n",
    ] {
        assert_eq!(read(file.as_bytes(), &[]), clean, "{file:?}");
    }
    assert_eq!(read(&utf16("1.5\t-2\r\n1234.25\t4\r\n"), &[]), clean);
    assert_eq!(read(b"0,1\n1.5,-2\n1234.25,4", &["--header", "yes"]), clean);
    assert_eq!(read(b"1,234;2", &["--decimal", "comma"]), json!([[1.234, 2.0]]));
    assert_eq!(read(b"1,234;2", &["--decimal", "point"]), json!([[1234.0, 2.0]]));
}

#[test]
fn doubtful_files_are_refused_with_the_place() {
    let sandbox = Sandbox::echo("f32[n, 2]");
    for (name, file, cause) in [
        ("in.csv", &b"a;b\n1,234;2"[..], "line 2, column 1 is 1,234, which could be thousands or a fraction"),
        ("in.csv", b"1,5;2.5", "two decimal marks"),
        ("in.csv", b"1,x\n3,4", r#"line 1, column 2 is "x", which is not a number"#),
        ("in.csv", b"1,2\r\n\r\n,4\r\n", "line 3, column 1 is empty"),
        ("in.csv", b"1,2\n3,4,5\n6,7", "line 2 has 3 cells, but line 1 has 2"),
        ("in.csv", b"0,1\n1.5,2.5", "give --header yes or no"),
        ("in.csv", b"1,3,5\n2,4,6", "f32[2, 3], but the model takes f32[n, 2]"),
        ("in.csv", b"1,2,3,4", "f32[1, 4], but the model takes f32[n, 2]"),
        ("in.csv", b"1\n2\n3\n4", "f32[4, 1], but the model takes f32[n, 2]"),
        ("in.csv", b"0,1,2,3,4\n9,0,0,7,1", "give --header yes or no"),
        ("in.csv", b"1,2\n3,\"4\n5,6\n", "line 2 opens a quotation that is never closed"),
        ("in.json", b"[[1, 2, 3, 4]]", "f32[1, 4], but the model takes f32[n, 2]"),
        ("in.csv", b"a,b\n", "no row of numbers"),
        ("in.csv", b"a,b\nh\xf6he,c\n1,2", "line 2 is not UTF-8"),
        ("in.csv", b"1e39,2", "which f32 cannot hold"),
        ("in.csv", b"16777217,2", "write 16777217.0 to let it round"),
        ("in.json", b"", "it is empty"),
        ("in.json", b"[[1, 2], [3]]", "item [1] has 1 items, but the first has 2"),
        ("in.json", b"[[1, null]]", "item [0, 1] is null"),
        ("in.json", b"[[1, NaN]]", "write NaN and Infinity in quotes"),
        ("in.json", b"[[1, 2,]]", "a comma after the last item"),
        ("in.json", br#"{"X": [[1, 2]]}"#, r#"did you mean "x"?"#),
        ("in.json", br#"{"x": [[1, 2]], "x": [[3, 4]]}"#, "given twice"),
    ] {
        sandbox.write(name, file);
        sandbox.refuses(&["run", "echo.onnx", "--inputs", name], 1, cause);
    }
    sandbox.refuses(&["run", "echo.onnx", "-i", "1,2", "--decimal", "comma"], 1, "no input is a table");
}

#[test]
fn text_keeps_its_quotation_marks_and_finds_its_column() {
    let sandbox = Sandbox::echo("string[n]");
    let texts = json!(["\"Yes,\" I said", "\"no; 5|6"]);
    for (name, file) in [
        ("in.txt", "\"Yes,\" I said\r\n\r\n\"no; 5|6\r\n"),
        ("in.csv", "x\n\"\"\"Yes,\"\" I said\"\n\"\"\"no; 5|6\"\n"),
        ("in.csv", "id,x\n1,\"\"\"Yes,\"\" I said\"\n2,\"\"\"no; 5|6\"\n"),
    ] {
        sandbox.write(name, file);
        assert_eq!(sandbox.echoed(&["-i", name]), texts, "{file:?}");
    }
    sandbox.write("in.csv", "id, x\n1, free\n");
    assert_eq!(sandbox.echoed(&["-i", "in.csv"]), json!(["free"]));
    sandbox.write("in.csv", "review\ngood\n");
    assert!(sandbox.run(&["run", "echo.onnx", "-i", "in.csv"]).stderr.contains("give --header yes"));
    assert_eq!(sandbox.echoed(&["-i", "in.csv", "--header", "yes"]), json!(["good"]));
    let sandbox = Sandbox::echo("f32[n]");
    sandbox.write("in.csv", "id;x\n1;0,5\n2;1,5\n");
    assert_eq!(sandbox.echoed(&["-i", "in.csv"]), json!([0.5, 1.5]));
}

#[test]
fn a_bad_first_number_is_no_title() {
    let sandbox = Sandbox::echo("f32[n]");
    for cell in ["#DIV/0!", "#NAME?", "?", "１"] {
        sandbox.write("in.csv", format!("value\n{cell}\n2\n"));
        sandbox.refuses(&["run", "echo.onnx", "-i", "in.csv"], 1, "line 2, column 1");
    }
    sandbox.write("in.csv", "1\n\"\"\n2\n");
    assert!(sandbox.run(&["run", "echo.onnx", "-i", "in.csv"]).stderr.contains("line 2 is empty"));
}

#[test]
fn json_is_read_exactly_and_written_so_that_it_can_be_read() {
    for (fact, text) in [
        ("u64[2]", "[18446744073709551615,9007199254740993]"),
        ("f64[]", "0.1"),
        ("f32[1, 3]", r#"[["NaN","-Infinity",0.1]]"#),
        ("bool[2]", "[true,false]"),
        ("string[2]", r#"["a, b","é"]"#),
        ("f32[2, 0]", "[[],[]]"),
    ] {
        let sandbox = Sandbox::echo(fact);
        sandbox.write("in.json", utf16(&format!("{{\r\n\"x\": {text}\r\n}}")));
        assert_eq!(
            sandbox.stdout(&["run", "echo.onnx", "--inputs", "in.json", "--json"]),
            format!("{{\"x\":{text}}}\n")
        );
    }
}

#[test]
fn typed_values_take_the_declared_type_and_shape() {
    for (fact, typed, expected) in [
        ("i64[n, m]", "101,2.0,-3", json!([[101, 2, -3]])),
        ("i64[]", "x=16000", json!(16000)),
        ("f32[n, 1]", "-1,2", json!([[-1.0], [2.0]])),
        ("u8[n, 2, 2]", "[[1,2,3,4],[5,6,7,8]]", json!([[[1, 2], [3, 4]], [[5, 6], [7, 8]]])),
        ("string[n]", "x=a=b, c", json!(["a=b, c"])),
        ("string[n]", "[CLS] a {b}", json!(["[CLS] a {b}"])),
        ("string[n]", r#"[ "a", "b"]"#, json!(["a", "b"])),
    ] {
        assert_eq!(Sandbox::echo(fact).echoed(&["-i", typed]), expected, "{fact}");
    }
    let sandbox = Sandbox::echo("u8[n, m]");
    assert_eq!(sandbox.echoed(&["-i", "1,2", "--shape", "x=2x1"]), json!([[1], [2]]));
    sandbox.refuses(&["run", "echo.onnx", "-i", "1,256"], 1, "element 1 is 256, which u8 cannot hold");
    sandbox.refuses(&["run", "echo.onnx", "-i", "1.5"], 1, "which u8 cannot hold");
    sandbox.refuses(&["run", "echo.onnx", "-i", "absent.npy"], 1, "cannot read absent.npy");
}

#[test]
fn names_may_hold_any_character_and_head_columns() {
    let sandbox = Sandbox::new();
    sandbox.model(
        "m.onnx",
        r#"graph(%"a/b:0": i64[n], %"a/b:0=c": i64[n]) { %y = Sub(%"a/b:0", %"a/b:0=c")  return %y }"#,
    );
    sandbox.write("k=v.csv", "1\n2\n");
    assert_eq!(
        sandbox.json(&["run", "m.onnx", "-i", "a/b:0=c=k=v.csv", "-i", "a/b:0=5,9", "--json"]),
        json!({"y": [4, 7]})
    );
    sandbox.write("table.csv", "Title\nnote;a/b:0=c;a/b:0\nfirst;1;5\n;2;9\n");
    assert_eq!(sandbox.json(&["run", "m.onnx", "--inputs", "table.csv", "--json"]), json!({"y": [4, 7]}));
    sandbox.refuses(&["run", "m.onnx", "--inputs", "table.csv", "--header", "no"], 1, "needs a header");
    sandbox.refuses(&["run", "m.onnx", "-i", "a/b0=1"], 1, r#"did you mean "a/b:0"?"#);
    sandbox.refuses(&["run", "m.onnx", "-i", "1,2"], 1, "a value needs a name");
}

#[test]
fn untidy_labels_name_the_same_class_or_are_refused() {
    let sandbox = Sandbox::echo("f32[1, 3]");
    let run = |name| ["run", "echo.onnx", "-i", "1,3,2", "--json", "--labels", name];
    for (name, file) in [
        ("l.txt", "ant\nbee, wild\ncat"),
        ("l.txt", "\u{feff}ant\r\n\r\nbee, wild \r\ncat\r\n\r\n"),
        ("l.txt", "Animals\nlabel\nant\nbee, wild\ncat\n"),
        ("l.txt", "{0: 'ant',\n 1: 'bee, wild',\n 2: 'cat'}"),
        ("l.csv", "Animals\nid;name\n2;cat\n;\n0;ant\n1;bee, wild\n"),
        ("l.csv", "name,id\nant,1\n\"bee, wild\",2\ncat,3\n"),
        ("l.json", r#"["ant", "bee, wild", "cat"]"#),
        ("l.json", r#"{"2": ["n2", "cat"], "0": ["n0", "ant"], "1": ["n1", "bee, wild"]}"#),
        ("l.json", r#"{"depth": 3, "id2label": {"0": "ant", "1": "bee, wild", "2": "cat"}}"#),
        ("l.json", r#"{"cat": 2, "ant": 0, "bee, wild": 1}"#),
    ] {
        sandbox.write(name, file);
        let best = &sandbox.json(&run(name))["x"][0];
        assert_eq!((&best[0]["label"], &best[2]["label"]), (&json!("bee, wild"), &json!("ant")), "{file:?}");
        assert!((best[0]["softmax"].as_f64().unwrap() - 0.665_241).abs() < 1e-6);
    }
    for (file, cause) in [
        ("background\nant\nbee\ncat", r#"has 4 labels, but output "x" has 3 classes; if "background" is"#),
        ("ant\nbee", "has 2 labels"),
        ("0: ant\n1: bee\n3: cat", "no label has the number 2"),
    ] {
        sandbox.write("l.txt", file);
        sandbox.refuses(&run("l.txt"), 1, cause);
    }
}
