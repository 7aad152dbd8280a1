/* What went wrong, in words. */

static _Thread_local char last_error[1024];

const char *gemmsmith_last_error(void) { return last_error; }

const char *gemmsmith_message(gemmsmith_status status) {
    static const char *const messages[] = {
        "done",
        "out of memory",
        "a code object or the GPU's runtime did not load: check the folder, and that gemmsmith.c is this library's",
        "the library was built for another device: tune on this one",
        "the call does not fit the problem type: check its transposes, epilogue and leading dimensions",
        "this call was not tuned: add its shape, or use the vendor's library",
        "the GPU's runtime refused the launch",
    };
    return (size_t)status < sizeof messages / sizeof *messages ? messages[status] : "unknown status";
}

__attribute__((format(printf, 2, 3))) static gemmsmith_status failure(gemmsmith_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(last_error, sizeof last_error, format, values);
    va_end(values);
    return status;
}

static gemmsmith_status plain_failure(gemmsmith_status status) {
    return status ? failure(status, "%s", gemmsmith_message(status)) : status;
}
