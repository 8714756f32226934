use serde_json::json;

use super::*;

fn assess(source: &str) -> Health {
    let object = json!({"spec": {"gone": null}, "status": {"ready": 3, "conditions": [{"type": "Ready"}]}});
    Script::new("health.lua", source).0.assess(&object)
}

#[track_caller]
fn evaluate(expression: &str) -> String {
    let health = assess(&format!("return {{status = 'Healthy', message = tostring({expression})}}"));
    assert_eq!(health.status, Status::Healthy, "{expression}: {}", health.message);
    health.message
}

#[track_caller]
fn failure(source: &str) -> String {
    let health = assess(source);
    assert_eq!(health.status, Status::Unknown, "{source}: {}", health.message);
    health.message
}

#[test]
fn scripts_written_for_argo_cd_run_unchanged() {
    for (expression, expected) in [
        ("obj.status.ready .. ' ready'", "3 ready"),
        ("obj.spec.gone == nil", "true"),
        ("table.getn(obj.status.conditions)", "1"),
        ("unpack({'a'})", "a"),
        ("require('os').date('!%Y', 0)", "1970"),
        ("string.format('%d%%', math.floor(2.5))", "2%"),
        ("('v1.22'):match('(%d+)$', -2)", "22"),
        ("('a-b'):find('-', 1, true)", "2"),
        ("(('a b'):gsub('%s', '_'))", "a_b"),
        ("('a,b'):gmatch('[^,]+')()", "a"),
        (r#""a\.b\\""#, r"a.b\"),
        ("select(2, pcall(error, 'caught'))", "caught"),
        ("select(2, xpcall(error, string.upper, 'caught'))", "CAUGHT"),
        ("(function() local t = {3} table.insert(t, 1, 5) table.sort(t) return table.remove(t) end)()", "5"),
        ("(function() for i = 1, 2 do if i == 1 then goto next end do return i end ::next:: end end)()", "2"),
    ] {
        assert_eq!(evaluate(expression), expected);
    }
}

#[test]
fn a_script_that_fails_gives_unknown_with_its_error() {
    assert_eq!(
        failure("local hs = {}\nreturn obj.spec.gone.deeper"),
        "The health check failed: health.lua:2: attempt to index field 'gone' (a nil value)"
    );
    assert!(failure("\nif then").contains("health.lua:2:"));
    assert!(failure("\n\nstring.find(obj.spec.gone, 'x')").contains("health.lua:3: string expected, got nil"));
    assert!(failure("return {status = 'Fine'}").contains("\"Fine\" is not one of Healthy"));
    assert!(failure("return 'Healthy'").contains("must return a table"));
}

#[test]
fn a_script_that_returns_nothing_holds_the_wave() {
    assert_eq!(assess("return {}").status, Status::Progressing);
    assert_eq!(assess("local unused = 1").status, Status::Progressing);
}

#[test]
fn nothing_reaches_outside() {
    for name in [
        "io",
        "package",
        "debug",
        "coroutine",
        "load",
        "loadstring",
        "dofile",
        "loadfile",
        "os.getenv",
        "os.execute",
        "os.exit",
    ] {
        assert_eq!(evaluate(name), "nil", "{name}");
    }
    assert!(failure("require('io')").contains("no module io"));
}

#[test]
fn runs_share_no_state() {
    let (script, _) = Script::new("health.lua", "runs = (runs or 0) + 1 return runs");
    for _ in 0..2 {
        assert_eq!(script.run(&json!({}), &json!({})), Ok(json!(1)));
    }
}

#[test]
fn no_loop_outlasts_the_time_limit() {
    let sources = [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "xpcall(function() while true do end end, function() while true do end end)",
        "('a'):rep(300):find(('.-'):rep(20) .. 'b')",
        "('a'):rep(300):gsub(('a*'):rep(20) .. 'b', '')",
        "('a'):rep(4e6):find(('a'):rep(2e6) .. 'b', 1, true)",
        "while true do (''):rep(2e9) end",
    ];
    std::thread::scope(|scope| {
        for source in sources.map(|source| format!("; {source}")) {
            scope.spawn(move || assert!(failure(&source).contains("ran for more than 1s"), "{source}"));
        }
    });
    assert!(failure("setmetatable({}, {__gc = function() while true do end end})").contains("__gc"));
    assert!(
        failure("table.insert(setmetatable({}, {__metatable = {}, __len = function() return 2e9 end}), 1, 1)")
            .contains("__len")
    );
}

#[test]
fn memory_recursion_and_results_are_limited() {
    assert!(failure("local text = ('x'):rep(1e9)").contains("more than 64 MiB"));
    failure("local function deeper() return 1 + deeper() end deeper()");
    assert!(failure("local loop = {} loop.self = loop return loop").contains("contains itself"));
    assert!(failure("local t = {('x'):rep(1e5)} for _ = 1, 60 do t = {t, t} end return t").contains("too large"));
}

#[test]
fn an_untouched_object_comes_back_as_it_was() {
    let object = json!({"big": i64::MAX - 1, "ratio": 0.5, "list": [], "volumes": [{"emptyDir": {}}]});
    let run = |source| Script::new("action.lua", source).0.run(&object, &json!({})).unwrap();
    assert_eq!(run("return obj"), object);
    assert_eq!(run("return {moved = obj.volumes, new = {}}"), json!({"moved": [{"emptyDir": {}}], "new": []}));
}

#[test]
fn a_sveltos_script_answers_through_its_evaluate_function() {
    let run = |script| super::evaluate(script, &json!({"metadata": {"name": "web"}}));
    let matching = "function evaluate() return {matching = obj.metadata.name == 'web'} end";
    assert_eq!(run(matching), Ok(json!({"matching": true})));
    for (script, error) in [
        ("return {}", "must define a function evaluate()"),
        ("function evaluate() return true end", "not boolean"),
        ("function evaluate() return io.open('x') end", "script:1"),
        ("function evaluate() while true do end end", "ran for more than"),
    ] {
        assert!(run(script).is_err_and(|message| message.to_string().contains(error)), "{script}");
    }
}
