//! Finds the live value of a manifest's field, though the items of a list may have moved.

use serde_json::Value;

/// The live values that may stand for the field at `pointer`, the likeliest first.
pub(crate) fn candidates<'a>(manifest: &Value, live: &'a Value, pointer: &str) -> Vec<&'a Value> {
    let Some(path) = pointer.strip_prefix('/') else { return vec![live] };
    let (step, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let Value::Array(items) = manifest else {
        let name = step.replace("~1", "/").replace("~0", "~");
        return live.get(&name).map(|live| candidates(&manifest[&name], live, rest)).unwrap_or_default();
    };
    let Some((index, item)) = step.parse::<usize>().ok().and_then(|index| Some((index, items.get(index)?))) else {
        return Vec::new();
    };
    let has_name = item["name"].is_string() && rest != "/name";
    let may_be_it = |other: &Value| match has_name {
        true => other["name"] == item["name"],
        false => other == item || !items.contains(other),
    };
    let mut found: Vec<_> =
        live.as_array().into_iter().flatten().enumerate().filter(|(_, other)| may_be_it(other)).collect();
    let length = |value: &Value| value.as_str().map(str::len);
    found.sort_by_key(|(place, other)| (length(other) != length(item), place.abs_diff(index)));
    found.into_iter().flat_map(|(_, other)| candidates(item, other, rest)).collect()
}

/// Whether the pointer leads through a list.
pub(crate) fn crosses_list(manifest: &Value, pointer: &str) -> bool {
    pointer.match_indices('/').any(|(end, _)| manifest.pointer(&pointer[..end]).is_some_and(Value::is_array))
}
