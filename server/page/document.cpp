#include "server/page/document.h"

#include "tuner/base/version.h"

namespace kerntune::page {
namespace {

constexpr const char* kStyle =
#include "embedded/style.css.inc"
    ;
constexpr const char* kLiveScript =
#include "embedded/live.js.inc"
    ;

// The policy is a second defence: were markup to get in, it could run and load nothing.
std::string document(std::string_view title, std::string_view allowed, const Html& body) {
  return Html::of(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; base-uri 'none'; style-src 'unsafe-inline'; img-src data:; {}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{} · kerntune</title>
<style>{}</style>
</head>
<body>
{}
<footer>kerntune {}</footer>
</body>
</html>
)",
                  allowed, title, Html(kStyle), body, version())
      .markup();
}

}  // namespace

std::string site_document(std::string_view title, Tab tab, Updates updates, const Html& content) {
  const auto current = [&](Tab one) { return one == tab ? "page" : "false"; };
  Html body = Html::of(R"(<header><strong>kerntune</strong>
<nav><a href="./" aria-current="{}">Farm</a><a href="results" aria-current="{}">Results</a></nav>
<span id="trouble" role="status"></span>
<button id="pause" hidden>Pause</button></header>
<main>{}</main>)",
                       current(Tab::farm), current(Tab::results), content);
  if (updates == Updates::live) body += Html(R"(<script src="live.js"></script>)");
  return document(title, "script-src 'self'; connect-src 'self'; form-action 'self'", body);
}

std::string standalone_document(std::string_view title, const Html& content) {
  return document(title, "form-action 'none'", Html::of("<main>{}</main>", content));
}

std::string_view live_script() { return kLiveScript; }

}  // namespace kerntune::page
