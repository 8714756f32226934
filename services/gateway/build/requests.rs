//! Writes a Rust struct for each request of the API, and a type alias for each method.

use std::collections::BTreeMap;

use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};

/// These messages have a Rust type already.
const EXISTING: [(&str, &str); 4] = [
    ("objects.NamedValue", "swell_api::Info"),
    ("objects.Retry", "swell_api::RetryStrategy"),
    ("objects.SelectedResource", "swell_api::SelectedResource"),
    ("objects.Strategy", "swell_api::SyncStrategy"),
];
/// These are stored as they are sent, like the messages of the package `objects`, so they stay JSON.
const STORED: [&str; 3] = ["cluster.Cluster", "repocreds.Template", "repository.Repository"];

/// The code of each package's items, by their names.
#[derive(Default)]
struct Packages(BTreeMap<String, BTreeMap<String, String>>);

pub fn write(pool: &DescriptorPool) -> String {
    let mut packages = Packages::default();
    for service in pool.services() {
        let aliases: Vec<_> = service
            .methods()
            .map(|method| format!("pub type {} = {};\n", method.name(), packages.declare(&method.input())))
            .collect();
        let module = format!("#[allow(non_snake_case)]\npub mod {} {{\n{}}}\n", service.name(), aliases.concat());
        packages.items(service.package_name()).insert(service.name().into(), module);
    }
    let module = |(name, items): (String, BTreeMap<String, String>)| {
        format!("pub mod {name} {{\n{}}}\n", items.into_values().collect::<String>())
    };
    packages.0.into_iter().map(module).collect()
}

impl Packages {
    fn items(&mut self, package: &str) -> &mut BTreeMap<String, String> {
        self.0.entry(package.into()).or_default()
    }

    /// Returns the struct's path.
    fn declare(&mut self, message: &MessageDescriptor) -> String {
        let (package, name) = (message.package_name(), message.name());
        if !self.items(package).contains_key(name) {
            // This entry ends the recursion for a message that contains itself.
            self.items(package).insert(name.into(), String::new());
            let mut code = "#[derive(Clone, Default, serde::Deserialize)]\n#[serde(default)]\n".to_owned();
            code += &format!("pub struct {name} {{\n");
            for field in message.fields() {
                let (key, rust_type) = (field.name(), self.type_of(&field));
                code += &format!("#[serde(rename = {key:?})]\npub r#{}: {rust_type},\n", snake_case(key));
            }
            self.items(package).insert(name.into(), code + "}\n");
        }
        format!("crate::requests::{package}::{name}")
    }

    fn type_of(&mut self, field: &FieldDescriptor) -> String {
        const JSON: &str = "serde_json::Value";
        let one = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let value = self.element(&entry.map_entry_value_field()).unwrap_or(JSON.into());
                return format!("std::collections::BTreeMap<String, {value}>");
            }
            _ => self.element(field),
        };
        match one {
            one if field.is_list() => format!("Vec<{}>", one.as_deref().unwrap_or(JSON)),
            Some(one) if field.supports_presence() => format!("Option<{one}>"),
            one => one.unwrap_or(JSON.into()),
        }
    }

    /// The type of one value, or `None` if it stays JSON. Bytes are Base64 text.
    fn element(&mut self, field: &FieldDescriptor) -> Option<String> {
        let message = match field.kind() {
            Kind::Message(message) => message,
            Kind::Bool => return Some("bool".into()),
            Kind::String | Kind::Bytes => return Some("String".into()),
            _ => return Some("i64".into()),
        };
        if let Some((_, path)) = EXISTING.iter().find(|(name, _)| *name == message.full_name()) {
            return Some((*path).into());
        }
        let is_stored = message.package_name() == "objects" || STORED.contains(&message.full_name());
        if is_stored { None } else { Some(self.declare(&message)) }
    }
}

/// `resourceUID` becomes `resource_uid`.
fn snake_case(key: &str) -> String {
    let mut name = String::new();
    let mut follows_lower_case = false;
    for letter in key.chars() {
        if letter.is_ascii_uppercase() && follows_lower_case {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
        follows_lower_case = !letter.is_ascii_uppercase();
    }
    name
}
