//! The keys that signatures are checked with.

use swell_testbed::Signer;

use super::*;

#[test]
fn keys_are_managed_only_with_the_right_to() {
    let rights = policy("p, tenant, applications, *, */*, allow\np, reader, gpgkeys, get, *, allow");
    let accounts = json!({ "accounts.tenant": "apiKey", "accounts.reader": "apiKey" });
    let case = Private::up().settings(accounts).object(rights).start();
    let admin = User::admin(&case);
    let [ada, bob] = ["ada", "bob"].map(|name| Signer::new(name).unwrap());
    let (of_ada, removal) = (format!("/gpgkeys/{}", ada.key_id), format!("/gpgkeys?keyID={}", ada.key_id));
    let sent = |data: &str| json!({ "keyData": data });

    admin.ok("POST", "/gpgkeys", sent(&ada.public_key));
    let both = admin.ok("POST", "/gpgkeys", sent(&format!("{}\n{}\n", ada.public_key, bob.public_key)));
    assert_eq!((&both["skipped"], &both["created"]["items"][0]["keyID"]), (&json!([ada.key_id]), &json!(bob.key_id)));
    let key = admin.get(&of_ada);
    assert_eq!((key.str_at("/owner"), key.str_at("/subType")), ("ada <ada@swell.test>", "ed25519"));
    assert_eq!(case.get_in_hub("ConfigMap", "argocd-gpg-keys-cm")["data"][&ada.key_id], key["keyData"]);

    for (data, advice) in
        [("", "empty"), ("no key", "no GnuPG public key"), (&ada.private_key().unwrap(), "private key")]
    {
        let (status, refusal) = admin.call("POST", "/gpgkeys", sent(data));
        assert!(status == 400 && refusal.str_at("/message").contains(advice), "{status} {refusal}");
    }
    assert_eq!((admin.status("/gpgkeys/ada"), admin.status("/gpgkeys/0000000000000000")), (400, 404));

    let [tenant, reader] = ["tenant", "reader"].map(|name| admin.account(name));
    assert_eq!((tenant.status("/gpgkeys"), tenant.status(&of_ada)), (403, 403));
    for user in [&tenant, &reader] {
        assert_eq!(user.call("POST", "/gpgkeys", sent(&ada.public_key)).0, 403);
        assert_eq!(user.call("DELETE", &removal, Value::Null).0, 403);
    }
    assert_eq!(reader.get("/gpgkeys").list_at("/items").len(), 2);
    admin.ok("DELETE", &removal, Value::Null);
    assert_eq!((admin.status(&of_ada), admin.call("DELETE", &removal, Value::Null).0), (404, 404));
    assert_eq!(User::stranger(&case).status("/settings/plugins"), 401);
}
