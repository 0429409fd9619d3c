//! What the C header promises.

use std::collections::BTreeSet;

/// Each macro, constant, type and function, without what may change freely: comments, layout and parameters' names.
pub(super) fn declarations(header: &str) -> BTreeSet<String> {
    let code: String = header.split("/*").map(|part| part.split_once("*/").map_or(part, |it| it.1)).collect();
    let lines = code.lines().map(str::trim).filter(|line| !["extern \"C\" {", "}"].contains(line));
    let (directives, lines): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with('#'));
    let is_promise = |line: &&str| line.starts_with("#define") && !line.contains("SARDONYX_VERSION");
    let mut found: BTreeSet<_> = directives.into_iter().filter(is_promise).map(str::to_owned).collect();

    let space = |character: char| {
        if "(){}*,;=".contains(character) { format!(" {character} ") } else { character.into() }
    };
    let spaced: String = lines.join(" ").chars().map(space).collect();
    let tokens: Vec<_> = spaced.split_whitespace().collect();
    let mut depth = 0;
    let ends_declaration = |token: &&str| {
        depth += i32::from(*token == "{") - i32::from(*token == "}");
        *token == ";" && depth == 0
    };
    for declaration in tokens.split(ends_declaration) {
        match declaration {
            ["enum", "{", constants @ .., "}"] => {
                found.extend(constants.split(|&token| token == ",").map(|constant| constant.join(" ")));
            }
            // Users name the fields of a struct.
            _ if declaration.contains(&"{") => found.extend([declaration.join(" ")]),
            _ => found.extend([without_parameter_names(declaration)]),
        }
    }
    found.remove("");
    found
}

fn without_parameter_names(tokens: &[&str]) -> String {
    let is_name = |at: usize| match (&tokens[..at], tokens.get(at + 1)) {
        // `(void)`, and the `(*name)` of a pointer to a function.
        ([.., "("] | [.., "(", "*"], _) => false,
        (_, next) => matches!(next, Some(&("," | ")"))),
    };
    (0..tokens.len()).filter(|&at| !is_name(at)).map(|at| tokens[at]).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn declarations_keep_types_values_and_fields_but_no_names_of_parameters() {
        let header = r#"/* Two; lines
             * of (comment). */
            #define SARDONYX_VERSION "0.1.0"
            #define SARDONYX_DYNAMIC SIZE_MAX
            #ifdef __cplusplus
            extern "C" {
            #endif
            enum { OK = 0, /* Fine. */ BAD = 1, };
            typedef struct range { size_t min, max; } range;
            typedef void (*release)(void *user_data);
            const char *last_error(void);
            status run(const session *session,
                size_t count, values **outputs);
            }"#;
        let expected = [
            "#define SARDONYX_DYNAMIC SIZE_MAX",
            "BAD = 1",
            "OK = 0",
            "const char * last_error ( void )",
            "status run ( const session * , size_t , values * * )",
            "typedef struct range { size_t min , max ; } range",
            "typedef void ( * release ) ( void * )",
        ];
        assert_eq!(Vec::from_iter(super::declarations(header)), expected);
    }
}
