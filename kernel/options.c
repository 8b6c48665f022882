#include "options.h"
#include "console.h"
#include "cpu.h"
#include "text.h"

#define MAX_COMMAND_LINE 1024

/* A word of the command line, split at its first equals sign. */
struct word {
    const char *name, *value;
};

static bool take_word(char **line, struct word *word)
{
    char *name = next_word(line), *value = name;

    if (!*name)
        return false;
    while (*value && *value != '=')
        value++;
    if (*value)
        *value++ = '\0';
    *word = (struct word){name, value};
    return true;
}

/* False if there is no such option. */
static bool set_option(struct options *options, struct word word)
{
    if (same_word(word.name, "test"))
        options->filter = word.value;
    else if (same_word(word.name, "bench"))
        options->bench = word.value;
    else if (same_word(word.name, "crash"))
        options->crash = word.value;
    else if (same_word(word.name, "monitor"))
        options->monitor = true;
    else if (same_word(word.name, "record"))
        options->record = true;
    else if (same_word(word.name, "noshootdown"))
        only_cpu_0_flushes = true;
    else if (!same_word(word.name, "seed"))
        return false;
    else if (!parse_number(word.value, &options->seed))
        fail("seed needs a number, not '%s'", word.value);
    return true;
}

[[noreturn]] static void refuse(const char *name)
{
    fail("unknown option '%s'. There are: test=FILTER seed=N monitor record bench=NAME "
         "crash=KIND noshootdown",
         name);
}

static bool looks_like_a_path(const char *text)
{
    for (; *text; text++)
        if (*text == '/' || *text == '\\' || same_word(text, ".elf"))
            return true;
    return false;
}

/* Multiboot does not say, and most loaders do. GRUB Legacy, which does, is "GNU GRUB". */
static bool puts_file_name_first(const char *loader)
{
    return !starts_with(loader, "GRUB") && !starts_with(loader, "Limine");
}

/*
 * Steps past the kernel's file name, and sets the first option. A name with spaces is several
 * words, and the last of them looks like a path.
 */
static void parse_up_to_first_option(struct options *options, char **line, bool name_is_due)
{
    const char *stray = nullptr;

    for (struct word word; take_word(line, &word) && !set_option(options, word);) {
        if (name_is_due || looks_like_a_path(word.name))
            stray = nullptr;
        else if (!stray)
            stray = word.name;
        name_is_due = false;
    }
    if (stray)
        refuse(stray);
}

struct options options_parse(const char *command_line, const char *loader)
{
    static char copy[MAX_COMMAND_LINE];
    struct options options = {.filter = "", .seed = 1};
    char *line = copy;

    for (size_t i = 0; command_line[i]; i++) {
        if (i == sizeof copy - 1)
            fail("the command line is longer than %zu bytes", i);
        copy[i] = command_line[i];
    }
    parse_up_to_first_option(&options, &line, puts_file_name_first(loader));
    for (struct word word; take_word(&line, &word);)
        if (!set_option(&options, word))
            refuse(word.name);
    return options;
}
