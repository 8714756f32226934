//! Finds the secrets among a tool's inputs, since its complaint may quote any of them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;
use swell_manifest::{Object, yaml};
use swell_mask::Known;

use super::{Contents, inherited};
use crate::{Recipe, path, recipe::Tool};

const MASK: &str = "***";
/// Larger files are CRDs and dashboards, and slow to parse. A value file is read whatever its size.
const MAX_PARSED_BYTES: usize = 1 << 20;
/// A shorter variable of the renderer's is a name or a switch.
const SHORTEST_INHERITED: usize = 8;
const SECRET_KEY: &str = r"(?i-u:password|passwd|secret|token|credentials?|(?:api|access|private|secret)[-_]?key)";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Masks every value of a value file, of a parameter, of a variable and of a Secret that the recipe holds.
pub fn of_recipe(message: &str, recipe: &Recipe, contents: &Contents) -> String {
    let mut search = Search::default();
    search.in_recipe(recipe, contents);
    search.hide(message)
}

/// Masks the Secrets among manifests that a tool was given.
pub fn of_manifests(message: &str, manifests: &[String]) -> String {
    let mut search = Search::default();
    manifests.iter().for_each(|text| search.in_text(text));
    search.hide(message)
}

/// Masks what a program fetched by itself, as far as it shows: the Secrets that it printed before it failed, and the
/// assignments in its complaint, such as a shell's trace.
pub fn of_output(complaint: &str, printed: &[u8]) -> String {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(r#"{SECRET_KEY}(?:=|": ?")["']?([^"'\s,&]+)|(?:Bearer|Basic) ([0-9A-Za-z._~+/=-]{{16,}})"#))
    });
    let mut search = Search::default();
    let printed = String::from_utf8_lossy(printed);
    // The last document may be cut short.
    printed.split("\n---").filter(|text| text.len() <= MAX_PARSED_BYTES).for_each(|text| search.in_documents(text));
    search.in_documents(complaint);
    let assigned = ASSIGNMENT.captures_iter(complaint).filter_map(|found| found.get(1).or(found.get(2)));
    search.known.extend(assigned.map(|value| value.as_str()));
    search.hide(complaint)
}

pub fn of_plaintexts(message: &str, plaintexts: Vec<String>) -> String {
    Known::from_iter(plaintexts).hide(message, MASK)
}

#[derive(Default)]
struct Search {
    known: Known,
    /// The names of keys and files. `secretKey: password` names a key, and the message needs it to say what is wrong.
    names: HashSet<String>,
    /// The names of the files that a kustomization takes values or a Secret's data from.
    secret_files: HashSet<String>,
}

impl Search {
    fn hide(mut self, message: &str) -> String {
        // Helm's schema check and YAML parser quote a value in forms of their own: in part, or as `4,711`.
        static QUOTES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
            [
                (pattern(r"(- at '[^\n]*?': )'[^\n]*'( does not match pattern )"), "$1'***'$2"),
                (pattern(r"(- at '[^\n]*?': )'[^\n]*'( is not valid [0-9A-Za-z-]+)[^\n]*"), "$1'***'$2"),
                (pattern(r"((?:inimum|aximum|multipleOf): got )[^ ]+(, want )"), "$1***$2"),
                (pattern(r"(cannot unmarshal !![a-z]+ `)[^`]*(`)"), "$1***$2"),
            ]
        });
        self.known.retain(|secret| !self.names.contains(secret.trim()));
        let message =
            QUOTES.iter().fold(message.to_owned(), |text, (quote, mask)| quote.replace_all(&text, *mask).into());
        self.known.hide(&message, MASK)
    }

    fn in_recipe(&mut self, recipe: &Recipe, contents: &Contents) {
        let read = |(path, file): (&String, &crate::recipe::File)| {
            Some((path.clone(), yaml::decode(contents.files.get(file.id()?)?)))
        };
        let files: BTreeMap<String, Cow<'_, str>> = recipe.files.iter().filter_map(read).collect();
        for (path, text) in &files {
            self.names.extend(path.split(['/', '.']).chain(path.split('/')).map(String::from));
            if path::file_name(path) == "Chart.yaml" {
                self.names.insert(yaml::read_one(text.as_bytes()).unwrap_or_default().str_at("/name").to_owned());
            }
            if text.len() <= MAX_PARSED_BYTES {
                self.in_text(text);
            }
        }
        for (path, text) in &files {
            let name = path::file_name(path);
            let is_template = path.contains("/templates/");
            let is_values = name.contains("values") && (name.ends_with(".yaml") || name.ends_with(".yml"));
            if (is_values && !is_template) || name.ends_with(".env") || self.secret_files.contains(name) {
                self.in_values(text);
            }
        }
        match &recipe.tool {
            Tool::Helm { arguments, .. } => arguments.iter().for_each(|argument| self.in_helm_flag(argument, &files)),
            Tool::Directory { jsonnet, .. } => {
                self.known.extend(jsonnet.ext_vars.iter().chain(&jsonnet.tlas).map(|variable| &variable.value));
            }
            Tool::Kustomize { function_environment, .. } => {
                function_environment.iter().for_each(|environment| self.in_environment(environment));
            }
            Tool::Plugin { environment, otherwise, .. } => {
                self.in_environment(environment);
                otherwise.iter().for_each(|recipe| self.in_recipe(recipe, contents));
            }
            Tool::Compiled { source, steps } => {
                self.known.extend(steps.variables.values().chain(steps.template_values.values()));
                self.in_recipe(source, contents);
            }
        }
    }

    fn in_helm_flag(&mut self, argument: &str, files: &BTreeMap<String, Cow<'_, str>>) {
        let (flag, rest) = argument.split_once('=').unwrap_or_default();
        let value = rest.split_once('=').map_or("", |(_, value)| value);
        match flag {
            "--set" | "--set-string" => {
                self.known.extend([value, &value.replace("\\,", ","), &value.replace('\\', "")]);
                let list = value.strip_prefix('{').and_then(|value| value.strip_suffix('}'));
                self.known.extend(list.into_iter().flat_map(|list| list.split(',')));
            }
            "--set-file" => self.known.extend(files.get(value)),
            "--values" => {
                let path = rest.strip_prefix('"').and_then(|path| path.strip_suffix('"')).unwrap_or(rest);
                files.get(&path.replace("\"\"", "\"")).into_iter().for_each(|text| self.in_values(text));
            }
            _ => {}
        }
    }

    /// A plugin gets the Application's parameters, and the renderer's own keys and tokens.
    fn in_environment(&mut self, environment: &BTreeMap<String, String>) {
        let is_given = |name: &str| name.starts_with("ARGOCD_ENV_") || name.starts_with("PARAM_");
        self.known.extend(environment.iter().filter(|(name, _)| is_given(name)).map(|(_, value)| value));
        let own = inherited().filter_map(|(_, value)| value.into_string().ok());
        self.known.extend(own.filter(|value| value.len() >= SHORTEST_INHERITED && !value.starts_with('/')));
    }

    /// A file in which every value counts, whatever its key.
    fn in_values(&mut self, text: &str) {
        match yaml::read_documents(text.as_bytes()) {
            Ok(documents) if documents.iter().all(|document| !document.value.is_string()) => {
                documents.iter().for_each(|document| self.known.add_values(&document.value));
            }
            // Broken YAML, an env file or a key.
            _ => {
                for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
                    let values = [line.split_once(": "), line.split_once('=')].into_iter().flatten();
                    let values = values.map(|(_, value)| value).chain([line]);
                    self.known.extend(values.map(|value| value.trim_matches(|it| " \"'*&!-[]{},".contains(it))));
                }
            }
        }
    }

    /// Any other file: its Secrets count, and the values whose keys sound like a secret's.
    fn in_text(&mut self, text: &str) {
        // These work on broken YAML too.
        static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)(?:^ *(?:- )?|[{,] ?)([0-9A-Za-z_.-]+):(?: |$)"));
        static PAIR: LazyLock<Regex> =
            LazyLock::new(|| pattern(&format!(r#"{SECRET_KEY}["']?(?:: +|:["']|=)["']?([^"'\r\n,{{}}\[\]]+)"#)));
        self.names.extend(KEY.captures_iter(text).map(|found| found[1].to_owned()));
        self.known.extend(PAIR.captures_iter(text).filter_map(|pair| pair.get(1)?.as_str().split(" #").next()));
        self.in_documents(text);
    }

    fn in_documents(&mut self, text: &str) {
        if !["ecret", "stringData", "helmCharts"].iter().any(|word| text.contains(word)) {
            return;
        }
        for document in yaml::read_documents(text.as_bytes()).into_iter().flatten() {
            self.in_object(&document.value);
        }
    }

    fn in_object(&mut self, value: &Value) {
        self.known.add_secret(value);
        let texts = |list: &Value, field: &str| -> Vec<String> {
            let items = list[field].as_array().map_or(std::slice::from_ref(&list[field]), Vec::as_slice);
            items.iter().filter_map(Value::as_str).map(String::from).collect()
        };
        let after_key = |text: &str| text.split_once('=').map_or(text, |(_, rest)| rest).to_owned();
        let generators =
            value.list_at("/secretGenerator").iter().chain((value.kind() == "SecretGenerator").then_some(value));
        let mut files = Vec::new();
        for generator in generators {
            self.known.extend(texts(generator, "literals").iter().map(|literal| after_key(literal)));
            files.extend(["env", "envs", "files"].into_iter().flat_map(|field| texts(generator, field)));
        }
        for chart in value.list_at("/helmCharts") {
            self.known.add_values(&chart["valuesInline"]);
            files.extend(["valuesFile", "additionalValuesFiles"].into_iter().flat_map(|field| texts(chart, field)));
        }
        self.secret_files.extend(files.iter().map(|file| path::file_name(&after_key(file)).to_owned()));
        // A patch is a document within a string.
        for patch in value.list_at("/patches") {
            let text = patch.str_at("/patch");
            self.in_text(text);
            if patch["target"]["kind"] == "Secret" {
                let steps = yaml::read_one(text.as_bytes()).unwrap_or_default();
                steps.list_at("").iter().for_each(|step| self.known.add_values(&step["value"]));
            }
        }
        value.list_at("/items").iter().for_each(|item| self.in_object(item));
    }
}
