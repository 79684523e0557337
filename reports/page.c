#include "reports/page.h"

#include "base/embed.h"
#include "base/version.h"
#include "reports/escape.h"

EMBED_TEXT(page_style, "reports/page.css");

void page_begin(Text *out, const char *title) {
    text_format(out,
                "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" "
                "content=\"default-src 'none';style-src 'unsafe-inline';img-src data:\">\n"
                "<link rel=\"icon\" href=\"data:,\"><title>%s</title>\n<style>\n",
                escape_markup(out->arena, title));
    text_append(out, page_style);
    text_append(out, "</style></head><body>\n");
}

void page_end(Text *out) {
    text_append(out, "<footer>Written by strop " STROP_VERSION "</footer></body></html>\n");
}
