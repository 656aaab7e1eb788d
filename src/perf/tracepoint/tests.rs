use super::*;
use crate::perf::consts::PERF_TYPE_TRACEPOINT;

const FIELDS: &str = "name: demo\nID: 7\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:char comm[6];\toffset:2;\tsize:6;\tsigned:0;
\tfield:int result;\toffset:8;\tsize:4;\tsigned:1;
\tfield:void * function;\toffset:12;\tsize:4;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:16;\tsize:4;\tsigned:0;
\tfield:__u8 address[4];\toffset:20;\tsize:4;\tsigned:0;
";

/// A sample of a big-endian 32-bit kernel.
const DATA: &[u8] = b"\0\x07sh\0xyz\xff\xff\xff\xfe\x80\x00\x10\x24\x00\x05\x00\x18\x0a\x00\x00\x01/tmp\0";

fn text(print: &str, data: &[u8]) -> String {
    let formats = Format::parse(&format!("{FIELDS}\nprint fmt: {print}\n")).into_iter().collect();
    let tracepoints = Tracepoints { order: ByteOrder::Big, long_size: 4, formats, strings: FxHashMap::default() };
    let event = Event { kind: PERF_TYPE_TRACEPOINT, config: 7, ..Event::default() };
    let text = tracepoints.text(&event, data, &mut |address| Some(("schedule".into(), address & 0xff)));
    String::from_utf8_lossy(&text.unwrap()).into()
}

const CASES: [(&str, &str); 8] = [
    (r#""%s|%-4s|%.*s", REC->comm, REC->comm, 2, __get_str(path)"#, "sh|sh  |/t"),
    (r#""%d %ld %u %#06x %03hho%%", REC->result, REC->result, REC->result, 26, 0x108"#, "-2 -2 4294967294 0x001a 010%"),
    (
        r#""%p %ps %pS %pI4", REC->function, REC->function, (void *)REC->function, REC->address"#,
        "0x80001024 schedule schedule+0x24 10.0.0.1",
    ),
    (r#""%d %c", 1 + 2 * 3 << 1 | REC->address[3], REC->result & 1 ? 'y' : 'n'"#, "15 n"),
    (
        r#""%s", __print_flags(REC->address[0] | 16, "|", { 2, "A" }, { (1UL << 2), "B" }, { ((gfp_t)8u), "C" })"#,
        "A|C|0x10",
    ),
    (
        r#""%s %s", __print_symbolic(1, { NAME, "X" }, { 1, "one" }), __print_symbolic(0, { NAME, "X" }, { })"#,
        "one 0x0",
    ),
    (r#""%s " "%s", __print_hex(REC->address, 2), __print_array(REC->address, 2, sizeof(u16))"#, "0a 00 {0xa00,0x1}"),
    (
        r#""%s", only_in_the_kernel(p, REC->result)"#,
        "comm=sh result=-2 function=0x80001024 path=/tmp address=ARRAY[0a, 00, 00, 01]",
    ),
];

#[test]
fn fields_are_printed_by_their_format() {
    for (print, due) in CASES {
        assert_eq!(text(print, DATA), due);
    }
}

#[test]
fn a_damaged_format_or_sample_gives_a_bounded_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let deep = format!(r#""%999999999d", {}1"#, "(-".repeat(100_000));
    assert!(text(&deep, DATA).starts_with("comm=sh"));
    for (print, _) in CASES.iter().cycle().take(2000) {
        let (mut print, mut data) = (print.as_bytes().to_vec(), DATA[..random.usize(16..=DATA.len())].to_vec());
        let (in_print, in_data) = (random.usize(..print.len()), random.usize(..data.len()));
        (print[in_print], data[in_data]) = (print[random.usize(..print.len())], random.u8(..));
        assert!(text(str::from_utf8(&print).unwrap(), &data).len() < 4096);
    }
}
