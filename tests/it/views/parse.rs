//! Reads each format back into stacks, with none of fpwalk's code.

use std::collections::BTreeMap;
use std::io::Read;

use prost::Message;
use quick_xml::events::Event;
use serde_json::Value;

/// The weight of each stack. Names run from the root.
pub type Stacks = BTreeMap<Vec<String>, u64>;

fn sum(stacks: impl IntoIterator<Item = (Vec<String>, u64)>) -> Stacks {
    let mut sums = Stacks::new();
    for (stack, weight) in stacks.into_iter().filter(|&(_, weight)| weight > 0) {
        *sums.entry(stack).or_default() += weight;
    }
    sums
}

/// The text of `script --explain`, weighed by samples and by period.
pub fn script(text: &str) -> [Stacks; 2] {
    let sample = |block: &str| {
        let lines: Vec<_> = block.lines().collect();
        let [header, frames @ .., stop] = &lines[..] else { panic!("{block}") };
        let name = |frame: &&str| {
            let (symbol, file) = frame.trim_start().split_once(' ').unwrap().1.rsplit_once(" (").unwrap();
            let file = file.rsplit_once(") <").unwrap().0.rsplit('/').next().unwrap();
            match symbol {
                "[unknown]" => format!("[{}]", file.trim_matches(['[', ']'])),
                _ => symbol.rsplit_once("+0x").map_or(symbol, |(name, _)| name).to_string(),
            }
        };
        let root = (!stop.contains("stop: root")).then(|| "[incomplete]".to_string());
        let period: u64 = header.split_whitespace().nth_back(1).unwrap().parse().unwrap();
        (root.into_iter().chain(frames.iter().rev().map(name)).collect::<Vec<_>>(), period)
    };
    let samples: Vec<_> = text.split_terminator("\n\n").map(sample).collect();
    assert!(!samples.is_empty());
    [sum(samples.iter().map(|(stack, _)| (stack.clone(), 1))), sum(samples)]
}

/// The weight of the stacks that `test` accepts.
pub fn weight(stacks: &Stacks, test: impl Fn(&[String]) -> bool) -> u64 {
    stacks.iter().filter(|(stack, _)| test(stack)).map(|(_, weight)| weight).sum()
}

/// Each function's total and self weight.
pub fn functions(stacks: &Stacks) -> BTreeMap<String, [u64; 2]> {
    let weights =
        |name| [weight(stacks, |stack| stack.contains(name)), weight(stacks, |stack| stack.last() == Some(name))];
    stacks.keys().flatten().map(|name| (name.clone(), weights(name))).collect()
}

pub fn folded(text: &str) -> Stacks {
    let line = |line: &str| {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        (stack.split(';').map(String::from).collect(), weight.parse().unwrap())
    };
    let stacks: Stacks = text.lines().map(line).collect();
    assert_eq!(stacks.len(), text.lines().count(), "a stack has two lines");
    stacks
}

/// By samples: those of each frame, less those of the frames on it.
pub fn flame(svg: &str) -> Stacks {
    let (mut reader, mut stacks, mut path) = (quick_xml::Reader::from_str(svg), Stacks::new(), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) if tag.name().as_ref() == "g" => {
                let Some(position) = tag.try_get_attribute("data-at").unwrap() else { continue };
                path.truncate(position.value.split(' ').next().unwrap().parse().unwrap());
            }
            Event::Start(tag) if tag.name().as_ref() == "title" => {
                let escaped = reader.read_text(tag.name()).unwrap();
                let title = quick_xml::escape::unescape(&escaped).unwrap();
                let (name, details) = title.rsplit_once(" (").unwrap();
                let samples = details.split(' ').next().unwrap().parse().unwrap();
                stacks.entry(path.clone()).and_modify(|rest| *rest -= samples);
                path.push(name.to_string());
                stacks.insert(path.clone(), samples);
            }
            Event::Eof => return sum(stacks.into_iter().map(|(path, samples)| (path[1..].to_vec(), samples))),
            _ => {}
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn index(number: &Value) -> usize {
    number.as_u64().unwrap() as usize
}

/// The weights of the profiles whose names hold `part`.
pub fn speedscope(json: &str, part: &str) -> Stacks {
    let file: Value = json.parse().unwrap();
    let name = |frame| file["shared"]["frames"][index(frame)]["name"].as_str().unwrap().to_string();
    let profiles = items(&file["profiles"]).filter(|profile| profile["name"].as_str().unwrap().contains(part));
    let samples = profiles.flat_map(|profile| items(&profile["samples"]).zip(items(&profile["weights"])));
    sum(samples.map(|(stack, weight)| (items(stack).map(name).collect(), weight.as_u64().unwrap())))
}

/// The weights of the threads whose names hold `part`.
pub fn firefox(json: &str, part: &str) -> Stacks {
    let file: Value = json.parse().unwrap();
    let mut stacks = Vec::new();
    for thread in items(&file["threads"]).filter(|thread| thread["name"].as_str().unwrap().contains(part)) {
        let look_up = |table: &str, column: &str, row: &Value| &thread[table][column][index(row)];
        for (mut node, weight) in items(&thread["samples"]["stack"]).zip(items(&thread["samples"]["weight"])) {
            let mut stack = Vec::new();
            while !node.is_null() {
                let name =
                    look_up("funcTable", "name", look_up("frameTable", "func", look_up("stackTable", "frame", node)));
                stack.insert(0, thread["stringArray"][index(name)].as_str().unwrap().to_string());
                node = look_up("stackTable", "prefix", node);
            }
            stacks.push((stack, weight.as_u64().unwrap()));
        }
    }
    sum(stacks)
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    values: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 5)]
    path: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = 1)]
    function: u64,
    #[prost(uint64, tag = 2)]
    number: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    name: u64,
    #[prost(uint64, tag = 4)]
    source_file: u64,
}

impl Profile {
    fn read(gzipped: &[u8]) -> Self {
        Profile::decode(&gunzip(gzipped)[..]).unwrap()
    }

    /// Innermost first, each with its line.
    fn frames(&self, sample: &Sample) -> Vec<(&Function, u64)> {
        let lines = |id: &u64| &self.locations.iter().find(|location| location.id == *id).unwrap().lines;
        let function = |line: &Line| self.functions.iter().find(|function| function.id == line.function).unwrap();
        sample.locations.iter().flat_map(lines).map(|line| (function(line), line.number)).collect()
    }
}

/// By the `value`th number of each sample.
pub fn pprof(gzipped: &[u8], value: usize) -> Stacks {
    let profile = Profile::read(gzipped);
    let name = |(function, _): &(&Function, u64)| profile.strings[function.name as usize].clone();
    sum(profile
        .samples
        .iter()
        .map(|sample| (profile.frames(sample).iter().rev().map(name).collect(), sample.values[value])))
}

/// By line of a source file, the samples that were taken there.
pub fn pprof_lines(gzipped: &[u8], source_file: &str) -> BTreeMap<u64, u64> {
    let (profile, mut samples) = (Profile::read(gzipped), BTreeMap::new());
    for sample in &profile.samples {
        let (function, line) = profile.frames(sample)[0];
        if profile.strings[function.source_file as usize].ends_with(source_file) {
            *samples.entry(line).or_default() += sample.values[0];
        }
    }
    samples
}

pub fn pprof_main_binary(gzipped: &[u8]) -> String {
    let profile = Profile::read(gzipped);
    profile.strings[profile.mappings[0].path as usize].clone()
}
