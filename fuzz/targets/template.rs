//! Any template is rendered or refused, within its limits of time and memory.
#![no_main]

use std::time::Duration;

use serde_json::json;
use swell_template::Engine;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let data = json!({ "name": "wéb-1", "count": 3, "list": ["a", 1.5, null], "map": { "key": "value" } });
    if let Ok(template) = Engine::default().with_converters().timeout(Duration::from_millis(200)).parse(text) {
        let _ = template.render(&data);
    }
});
