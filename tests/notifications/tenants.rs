//! Settings in other namespaces, and what the API says of the hub's.

use super::*;
use crate::api::User;

#[test]
fn a_namespace_has_its_own_settings_which_see_nothing_of_the_hub_or_of_another_tenant() {
    let inbox = Inbox::start(Tls::Off);
    let (red, blue) = (unique_name(), unique_name());
    let own_settings = |place: &str| {
        settings(json!({
            "service.webhook.hook": {"url": inbox.url(&format!("/{place}/$token/$hub-only"))},
            "trigger.on-sight": [{"when": "true", "send": ["seen"]}],
            "template.seen": {"message": "{{ .app.metadata.name }} {{ .secrets }} {{ dig `spec` `description` `-` .appProject }}"},
        }))
    };
    let parameters = json!({"application.namespaces": format!("{red},{blue}"), "notificationscontroller.selfservice.enabled": "true"});
    let case = Private::up()
        .object(object("v1", "ConfigMap", "argocd-cmd-params-cm", json!({"data": parameters})))
        .object(secret("argocd-notifications-secret", json!({"token": "hubs", "hub-only": "private"})))
        .object(own_settings("hub"))
        .start();
    let spec = json!({"description": "reds-plans", "sourceNamespaces": [red]});
    case.apply_in_hub(object("argoproj.io/v1alpha1", "AppProject", "red", json!({"spec": spec})));
    let api = &case.world.hub.api;
    for (name, colour) in [(&red, "red"), (&blue, "blue")] {
        api.apply(HAND, "", &namespace(name)).unwrap();
        api.apply(HAND, name, &secret("argocd-notifications-secret", json!({"token": format!("{colour}s")}))).unwrap();
        api.apply(HAND, name, &own_settings(colour)).unwrap();
        // Both name red's project.
        let patch = json!({"metadata": {"name": colour, "namespace": name}, "spec": {"project": "red"}});
        case.create_app(subscribed(&[("on-sight.hook", "")]).with(patch));
    }

    let sent = |path: &str, count| {
        let mut all =
            Vec::from_iter(inbox.wait(&case, path, count).iter().map(|it| format!("{} {}", it.path, it.body)));
        all.sort();
        all
    };
    assert_eq!(sent("/red", 1), ["/red/reds/$hub-only red map[] reds-plans"]);
    assert_eq!(sent("/blue", 1), ["/blue/blues/$hub-only blue map[] -"]);
    let hubs = sent("/hub", 2);
    assert!(
        hubs[0].starts_with("/hub/hubs/private blue ") && hubs[1].starts_with("/hub/hubs/private red "),
        "{hubs:?}"
    );
    case.until("Argo CD's mark for a namespace's own trigger", || {
        let app = api.get("Application", &red, "red").unwrap().unwrap();
        app.annotation(NOTIFIED).is_some_and(|marks| marks.contains(&format!("\"{red}:on-sight:")))
    });
    case.until("a warning in the tenant's namespace", || {
        api.list("Event", &blue).unwrap().iter().any(|event| event.str_at("/message").contains("has no key hub-only"))
    });

    let admin = User::admin(&case);
    for (kind, name) in [("services", "hook"), ("triggers", "on-sight"), ("templates", "seen")] {
        assert_eq!(admin.get(&format!("/notifications/{kind}")), json!({"items": [{"name": name}]}));
    }
}
