/*
 * The program of the demo recording: a toy sensor gateway for riscv64. It uses no libc, so the
 * binary holds only this file's code. gateway.stacks lists every call stack that it can have.
 */
typedef unsigned long word;

/* Every function keeps its own frame, and none ends in a tail call. */
#define FUNCTION __attribute__((noinline, disable_tail_calls))

enum { PACKETS = 3000, FIELDS = 12, SLOTS = 256 };
enum { SYS_OPENAT = 56, SYS_WRITE = 64, AT_FDCWD = -100, O_WRONLY = 1 };

struct buffer {
    char text[512];
    word length;
};

struct buffer packet, message;
word fields[FIELDS], table[SLOTS], seed = 1;

static inline __attribute__((always_inline)) long system_call(long number, long first, long second, long third)
{
    register long a7 __asm__("a7") = number, a0 __asm__("a0") = first;
    register long a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
    return a0;
}

FUNCTION word checksum(const struct buffer *buffer)
{
    word sum = 0xffff;
    for (word i = 0; i < buffer->length; i++) {
        sum ^= buffer->text[i];
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1 ? 0xa001 : 0);
    }
    return sum;
}

FUNCTION void append_number(struct buffer *buffer, word number)
{
    char digits[20];
    int count = 0;
    do
        digits[count++] = '0' + number % 10;
    while (number /= 10);
    while (count)
        buffer->text[buffer->length++] = digits[--count];
}

FUNCTION void append_text(struct buffer *buffer, const char *text)
{
    while (*text)
        buffer->text[buffer->length++] = *text++;
}

FUNCTION void receive_packet(void)
{
    packet.length = 0;
    for (int i = 0; i < FIELDS; i++) {
        seed = seed * 6364136223846793005 + 1;
        append_number(&packet, seed >> 40);
        packet.text[packet.length++] = ',';
    }
}

FUNCTION word parse_number(const char **cursor)
{
    word number = 0;
    while (**cursor != ',')
        number = number * 10 + *(*cursor)++ - '0';
    ++*cursor;
    return number;
}

FUNCTION word parse_packet(void)
{
    const char *cursor = packet.text;
    for (int i = 0; i < FIELDS; i++)
        fields[i] = parse_number(&cursor);
    return checksum(&packet);
}

FUNCTION word hash(word key)
{
    for (int byte = 0; byte < 8; byte++)
        key = (key >> 8 | key << 56) * 0x100000001b3;
    return key;
}

FUNCTION void store_readings(word key)
{
    for (int i = 0; i < FIELDS; i++) {
        word *slot = &table[hash(key + i) % SLOTS];
        for (int round = 0; round < 24; round++)
            *slot = (*slot * 7 + fields[i]) / 8;
    }
}

FUNCTION void encode_json(void)
{
    message.length = 0;
    for (int i = 0; i < FIELDS; i++) {
        append_text(&message, i ? ",{\"v\":" : "[{\"v\":");
        append_number(&message, fields[i]);
        append_text(&message, i < FIELDS - 1 ? "}" : "}]");
    }
}

FUNCTION void send_message(int link)
{
    append_number(&message, checksum(&message));
    for (word sent = 0; sent < message.length; sent += 32)
        system_call(SYS_WRITE, link, (long)(message.text + sent), 32);
}

FUNCTION void publish(int link)
{
    encode_json();
    send_message(link);
}

FUNCTION void handle_packet(int link)
{
    store_readings(parse_packet());
    publish(link);
}

FUNCTION int main(void)
{
    int link = system_call(SYS_OPENAT, AT_FDCWD, (long)"/dev/null", O_WRONLY);
    for (int i = 0; i < PACKETS; i++) {
        receive_packet();
        handle_packet(link);
    }
    return link < 0;
}

__asm__(".globl _start\n"
        ".type _start, @function\n"
        "_start: li fp, 0\n"
        "        call main\n"
        "        li a7, 93\n" /* exit */
        "        ecall\n"
        ".size _start, . - _start");
