//! The flame graph's behaviour in a browser, under a real mouse and keyboard.

use super::browser::Browser;
use super::{DEMO, Folder, parse, untrusted};

/// The widest frame of a name, as an expression.
fn frame(name: &str) -> String {
    let prefix = serde_json::json!(format!("{name} ("));
    format!(
        "[...document.querySelectorAll('#frames g')].filter(g => g.firstChild.textContent.startsWith({prefix}))
            .sort((a, b) => b.dataset.at.split(' ')[2] - a.dataset.at.split(' ')[2])[0]"
    )
}

impl Browser {
    fn draw(&mut self, folder: &Folder, arguments: &str, name: &str) {
        folder.stdout(&format!("{arguments} -o {name}"));
        self.open(&folder.join(name));
    }

    /// A side or a size of a frame's box on the screen; 0 if it is hidden.
    fn measure(&mut self, name: &str, what: &str) -> f64 {
        self.eval(&format!("{}.querySelector('rect').getBoundingClientRect().{what}", frame(name))).as_f64().unwrap()
    }

    #[track_caller]
    fn assert_width(&mut self, name: &str, part: f64) {
        let (width, whole) = (self.measure(name, "width"), self.measure("all", "width"));
        assert!(whole > 1300.0 && (width - part * whole).abs() < 1.0, "{name} is {width} of {whole}, not {part}");
    }

    fn text(&mut self, id: &str) -> String {
        self.eval(&format!("document.getElementById('{id}').textContent")).as_str().unwrap().into()
    }

    fn fill(&mut self, name: &str) -> Vec<u8> {
        let fill = self.eval(&format!("getComputedStyle({}.querySelector('rect')).fill", frame(name)));
        fill.as_str().unwrap().split(|letter: char| !letter.is_ascii_digit()).flat_map(str::parse).collect()
    }

    fn search(&mut self, query: &str) -> String {
        self.press("Escape");
        self.press("/");
        self.type_text(query);
        self.text("matched")
    }
}

/// One test, since starting the browser is most of the cost.
#[test]
fn in_chromium() {
    let folder = untrusted::renamed_demo();
    let browser = &mut Browser::start(folder.path());
    let [samples, _] = parse::script(&folder.stdout(&format!("script --explain {DEMO}")));

    browser.draw(&folder, &format!("flame {DEMO}"), "demo.svg");
    zoom_and_details(browser, &samples);
    search(browser, &samples);
    let ([red, _, blue], [kernel_red, _, kernel_blue]) = (rgb(browser, "main"), rgb(browser, "handle_exception"));
    assert!(red > blue && kernel_blue > kernel_red);
    assert!(browser.measure("main", "y") < browser.measure("all", "y"));
    assert_eq!(browser.eval("performance.getEntriesByType('resource').filter(r => !/favicon/.test(r.name)).length"), 0);

    browser.draw(&folder, &format!("flame {DEMO} --reverse"), "reverse.svg");
    browser.assert_width("checksum", share(&samples, |stack| stack.last().unwrap() == "checksum"));
    assert!(browser.measure("main", "y") > browser.measure("checksum", "y"));

    difference(browser, &folder);
    long_names_and_libraries(browser, &folder);
    untrusted_names(browser, &folder);
}

fn share(samples: &parse::Stacks, test: impl Fn(&[String]) -> bool) -> f64 {
    parse::weight(samples, test) as f64 / parse::weight(samples, |_| true) as f64
}

fn rgb(browser: &mut Browser, name: &str) -> [u8; 3] {
    browser.fill(name).try_into().unwrap()
}

fn zoom_and_details(browser: &mut Browser, samples: &parse::Stacks) {
    // The few stacks that end at `main` make narrower frames of their own.
    let has = |name: &'static str| move |stack: &[String]| stack[0] == "_start" && stack.iter().any(|it| it == name);
    let (publish, encode) = (share(samples, has("publish")), share(samples, has("encode_json")));
    browser.assert_width("publish", publish);
    browser.hover(&frame("publish"));
    let count = parse::weight(samples, has("publish"));
    assert_eq!(browser.text("details"), format!("publish ({count} samples, {:.2}%) in gateway", 100.0 * publish));

    browser.click(&frame("publish"));
    for (name, part) in [("publish", 1.0), ("main", 1.0), ("encode_json", encode / publish), ("parse_packet", 0.0)] {
        browser.assert_width(name, part);
    }
    let labels_fit = "[...document.querySelectorAll('#frames g:not(.hidden) text')].filter(text => text.textContent)
        .map(text => text.getBoundingClientRect().right <= text.previousSibling.getBoundingClientRect().right)";
    let labels_fit = browser.eval(labels_fit);
    assert!(
        labels_fit.as_array().is_some_and(|all| all.len() > 8 && all.iter().all(|fits| fits == true)),
        "{labels_fit}"
    );

    browser.click("document.getElementById('reset')");
    browser.assert_width("publish", publish);
    browser.click(&frame("encode_json"));
    browser.assert_width("encode_json", 1.0);
    browser.press("Escape");
    browser.assert_width("encode_json", encode);
}

fn search(browser: &mut Browser, samples: &parse::Stacks) {
    let matched = |test: fn(&str) -> bool| {
        format!("Matched: {:.2}%", 100.0 * share(samples, |stack| stack.iter().any(|name| test(name))))
    };
    let before = browser.fill("parse_packet");
    // handle_packet holds parse_packet, whose samples must count once.
    assert_eq!(browser.search("PACKET"), matched(|name| name.contains("packet")));
    assert_ne!(browser.fill("parse_packet"), before);
    assert_eq!(browser.search("/^(hash|checksum)$/"), matched(|name| name == "hash" || name == "checksum"));
    assert_eq!(browser.search("/(/"), "Not a regular expression");
    assert_eq!(browser.search("[a-z]"), "Matched: 0.00%");
    assert_eq!(browser.search(""), "");
    assert_eq!(browser.fill("parse_packet"), before);
}

fn difference(browser: &mut Browser, folder: &Folder) {
    folder.record("a.data", 4_000_011, &[(0, 1, "main parse", 60), (0, 1, "main lex", 40)]);
    folder.record("b.data", 4_000_012, &[(0, 1, "main emit", 60), (0, 1, "main lex", 40)]);
    browser.draw(folder, "diff a.data b.data", "diff.svg");
    let [gone, new, same] = ["parse", "emit", "lex"].map(|name| rgb(browser, name));
    assert!(gone[2] > gone[0] && new[0] > new[2] && same[0].abs_diff(same[2]) < 10, "{gone:?} {new:?} {same:?}");
    browser.assert_width("parse", 0.3);
}

fn long_names_and_libraries(browser: &mut Browser, folder: &Folder) {
    const LONG: &str = "company::storage::Table<std::map<std::string, company::Order>, company::Allocator>::insert";
    folder.record("long.data", 4_000_014, &[(0, 1, "main parse", 7), (0, 1, "main lex", 93)]);
    folder.sh(&format!("sed -i 's/parse/{LONG}/' perf-4000014.map"));
    browser.draw(folder, "flame long.data", "long.svg");
    let label = |browser: &mut Browser| browser.eval(&format!("{}.lastChild.textContent", frame(LONG)));
    let narrow = label(browser);
    assert!(narrow.as_str().is_some_and(|text| text.starts_with('…') && text.ends_with("::insert")), "{narrow}");
    browser.click(&frame(LONG));
    assert_eq!(label(browser), "company::storage::Table<...>::insert");
    browser.hover(&frame(LONG));
    assert!(browser.text("details").starts_with(LONG));
    assert_eq!(browser.search("allocator"), "Matched: 7.00%");

    browser.draw(folder, &format!("flame {DEMO}"), "demo.svg");
    assert_eq!(browser.text("legend").split_whitespace().collect::<Vec<_>>(), ["■", "gateway", "■", "kernel"]);
}

fn untrusted_names(browser: &mut Browser, folder: &Folder) {
    browser.draw(folder, &format!("flame {} --title <b>&amp;", untrusted::INPUT), "odd.svg");
    assert_eq!(browser.text("title"), "<b>&amp;");
    for (.., name) in untrusted::FUNCTIONS {
        browser.click(&frame(name));
        browser.hover(&frame(name));
        assert!(browser.text("details").starts_with(name));
        assert_eq!(browser.eval(&format!("{}.lastChild.textContent", frame(name))), name);
        assert_ne!(browser.search(name), "Matched: 0.00%");
    }
    assert_eq!(browser.eval("document.querySelectorAll('script, a, b, parsererror').length"), 1);
}
