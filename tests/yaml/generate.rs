//! Makes YAML as people write it, with a liking for the corners.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

const WORDS: &str = "y Y n N yes Yes YES yEs no No on On ON oN off OFF true True TRUE tRue false null Null NULL nULL ~ \
    .inf -.Inf +.INF .nan .NaN inf NaN 0 -0 -0.0 0644 0o644 0O7 089 0x1F 0X1f -0x1 0b11 0B1 -0b1 0b-1 1_000 1.0 1. 1.10 .5 +.5 \
    1e3 1E+3 1e-7 1e21 1e400 1234e567 9223372036854775807 9223372036854775808 -9223372036854775808 \
    -9223372036854775809 18446744073709551615 18446744073709551616 123456789012345678901234567890 \
    0xFFFFFFFFFFFFFFFF 1234567890123456789.0 12:30 12:30:45 2024-01-02 2024-01-02T03:04:05Z 1.2.3 100m = << aGk= é";
const TEXTS: [&str; 16] = [
    "web",
    "two words",
    "nginx:1.27",
    "https://a.example/b?c=d#e",
    "a#b",
    "--flag=1",
    "it's",
    "50%",
    "a@b",
    "é😀",
    "a\\b",
    "x*",
    "$(HOME)",
    "a - b",
    "?a",
    ":a",
];

pub struct Generator {
    random: StdRng,
    /// The anchors of the present document that are complete, and whether each is a map.
    anchors: Vec<bool>,
    keys: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), anchors: Vec::new(), keys: 0 }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    pub fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn text_of(&mut self, alphabet: &str, longest: usize) -> String {
        let alphabet: Vec<char> = alphabet.chars().collect();
        (0..=self.below(longest)).map(|_| alphabet[self.below(alphabet.len())]).collect()
    }

    /// A plain scalar that may well not be text.
    pub fn word(&mut self) -> String {
        if self.below(3) == 0 {
            return self.pick(&WORDS.split(' ').collect::<Vec<_>>()).to_owned();
        }
        self.pick(&["", "", "", "-", "+", ".", "0", "0x", "0b"]).to_owned() + &self.text_of("0011778899__..eE-+xob", 5)
    }

    pub fn tag(&mut self) -> &'static str {
        let tags = ["!!str ", "!!int ", "!!float ", "!!bool ", "!!null ", "!!binary ", "!custom ", "! "];
        if self.below(4) == 0 { self.pick(&tags) } else { "" }
    }

    /// The fields of one document, in every style, with anchors and merges.
    pub fn body(&mut self) -> String {
        self.anchors.clear();
        format!("value:{}", self.block(0, 3))
    }

    /// What follows `key:` or `-` on a line indented by `indent`.
    fn block(&mut self, indent: usize, depth: usize) -> String {
        let inner = indent + [1, 2, 2, 4][self.below(4)];
        let pad = " ".repeat(inner);
        let comment = self.pick(&["", "", "", " ", " # note", "  # it's: [odd"]);
        let choice = if depth == 0 { 3 + self.below(4) } else { self.below(7) };
        let text = match choice {
            0 | 1 => {
                let mut text = format!("{comment}\n");
                for _ in 0..=self.below(3) {
                    text += self.pick(&["", "", "", "", "\n", "# remark\n"]);
                    text += &match self.merge() {
                        Some(merge) => format!("{pad}{merge}\n"),
                        None => format!("{pad}{}:{}", self.key(), self.block(inner, depth - 1)),
                    };
                }
                text
            }
            2 => (0..=self.below(2))
                .fold(format!("{comment}\n"), |text, _| format!("{text}{pad}-{}", self.block(inner, depth - 1))),
            3 => {
                let header = self.pick(&["|", "|-", "|+", ">", ">-", ">+"]);
                let lines =
                    (0..self.below(4)).map(|_| self.pick(&["next", "", "  deeper", "# text", "---", "a: b ", "\ttab"]));
                lines.fold(format!(" {header}{comment}\n{pad}first\n"), |text, line| format!("{text}{pad}{line}\n"))
            }
            4 if !self.anchors.is_empty() => return format!(" *a{}{comment}\n", self.below(self.anchors.len())),
            5 => format!(" {}{comment}\n", self.flow(&pad, depth.min(2))),
            _ => match self.below(6) {
                0 => "\n".to_owned(),
                1 => format!(" folded\n{pad}over\n\n{pad}lines\n"),
                2 => format!(" {}{comment}\n", self.pick(&TEXTS)),
                _ => format!(" {}{comment}\n", self.flow(&pad, 0)),
            },
        };
        if self.below(4) > 0 {
            return text;
        }
        self.anchors.push(choice < 2);
        format!(" &a{}{text}", self.anchors.len() - 1)
    }

    fn merge(&mut self) -> Option<String> {
        let maps: Vec<_> = (0..self.anchors.len()).filter(|anchor| self.anchors[*anchor]).collect();
        if maps.is_empty() || self.below(2) == 0 {
            return None;
        }
        let [first, second] = [(); 2].map(|()| maps[self.below(maps.len())]);
        Some(if first == second { format!("<<: *a{first}") } else { format!("<<: [*a{first}, *a{second}]") })
    }

    /// Keys repeat often. No two spell one text in different types, since kubectl then picks at random.
    fn key(&mut self) -> String {
        self.keys += 1;
        match self.below(8) {
            0 => format!("k{}", self.keys),
            _ => self.pick(&["a", "b", "c", "'a'", "\"b\"", "on", "0x10", "a.example/b", "two words"]).to_owned(),
        }
    }

    fn flow(&mut self, pad: &str, depth: usize) -> String {
        let separator = [", ", ",", &format!(",\n{pad}")][self.below(3)].to_owned();
        match if depth == 0 { 2 + self.below(4) } else { self.below(4) } {
            0 => format!(
                "[{}]",
                (0..self.below(4)).map(|_| self.flow(pad, depth - 1)).collect::<Vec<_>>().join(&separator)
            ),
            1 => {
                let fields: Vec<_> =
                    (0..self.below(4)).map(|_| format!("{}: {}", self.key(), self.flow(pad, depth - 1))).collect();
                format!("{{{}}}", fields.join(&separator))
            }
            2 => format!("'{}'", self.pick(&["", "it''s", "yes", "0644", "a\\n", " # ", &format!("one\n{pad}two")])),
            3 => format!(
                "\"{}\"",
                self.pick(&[
                    "",
                    "1e3",
                    "\\t\\n\\\\\\\"",
                    "\\x41\\u00e9\\U0001F600",
                    "\\0\\e\\_\\N",
                    &format!("one\\\n{pad}two")
                ])
            ),
            _ => {
                self.pick(&["web", "no", "0755", "1.50", "~", "a b", "-1", "a:b", "1e3", "9007199254740993"]).to_owned()
            }
        }
    }

    /// One character added, dropped or replaced.
    pub fn mistype(&mut self, text: &str) -> String {
        let mut characters: Vec<char> = text.chars().collect();
        let at = "value:".len() + self.below(characters.len() - "value:".len());
        let typed = self.text_of(" \t\n:-#,?'\"[]{}|>&*!%", 1);
        let dropped = self.below(2);
        let kept = if dropped == 1 { self.below(2) } else { 1 };
        characters.splice(at..at + dropped, typed.chars().take(kept));
        characters.into_iter().collect()
    }

    /// The bytes that some editor would save.
    pub fn save(&mut self, text: &str) -> Vec<u8> {
        let text = if self.below(4) == 0 { text.strip_suffix('\n').unwrap_or(text) } else { text };
        let text = text.replace('\n', self.pick(&["\n", "\n", "\r\n"]));
        let marked = format!("\u{FEFF}{text}");
        match self.below(6) {
            0 => marked.into_bytes(),
            1 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            2 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        }
    }

    /// Any value, whose texts are hard to write.
    pub fn value(&mut self, depth: usize) -> Value {
        match if depth == 0 { 2 + self.below(5) } else { self.below(4) } {
            0 => (0..self.below(4)).map(|_| self.value(depth - 1)).collect(),
            1 => (0..self.below(4)).map(|_| (self.awkward_text(), self.value(depth - 1))).collect(),
            2 => [Value::Null, true.into(), (-7).into(), 4_000_000_000_i64.into(), 0.25.into(), 1.5e300.into()]
                [self.below(6)]
            .clone(),
            _ => self.awkward_text().into(),
        }
    }

    fn awkward_text(&mut self) -> String {
        match self.below(5) {
            0 => self.word(),
            1 => self.pick(&TEXTS).to_owned(),
            2 => self.text_of("ab \t\n\n-#", 12),
            3 => self.text_of("a:# '\"\\|>%&*!{[,\r\n\0\u{7f}\u{85}\u{a0}\u{2028}\u{feff}é😀", 5),
            _ => self.pick(&["", "---", "...", "a\n---\nb\n", "{{ x }}"]).to_owned(),
        }
    }
}
