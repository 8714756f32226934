//! Any policy compiles and answers, and no line before it lifts a deny.
#![no_main]

use swell_policy::rbac::{Permission, Rbac, Subject};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let subject = Subject { name: "tenant".into(), groups: Vec::new() };
    let asked = |action| Permission { resource: "applications", action, object: "shop/web" };
    for mode in ["glob", "regex"] {
        let policy = format!("{text}\np, tenant, applications, delete, shop/web, deny");
        let settings = [("policy.csv".into(), policy), ("policy.matchMode".into(), mode.into())];
        let (rbac, _) = Rbac::compile(&settings.into(), []);
        rbac.allows(&subject, asked("get"));
        assert!(!rbac.allows(&subject, asked("delete")));
    }
});
