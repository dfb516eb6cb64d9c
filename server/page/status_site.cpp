#include "server/page/status_site.h"

#include <openssl/evp.h>

#include "server/cache/cache_reader.h"
#include "server/page/document.h"
#include "server/page/farm_view.h"
#include "server/page/kernel_view.h"
#include "server/page/results_view.h"

namespace kerntune {
namespace {

using page::Html;
using page::Tab;
using page::Updates;

constexpr std::string_view kBasicScheme = "Basic ";

HttpPage html_page(std::string document, int status = 200) {
  return {.body = std::move(document),
          .content_type = "text/html; charset=utf-8",
          .status = status,
          .challenge = R"(Basic realm="kerntune: give a read token as the password")"};
}

HttpPage error_page(int status, std::string_view cause) {
  const std::string title = fmt::format("Error {}", status);
  return html_page(page::site_document(title, Tab::none, Updates::none,
                                       Html::of("<h1>{}</h1><p>{}</p>", title, cause)),
                   status);
}

// A browser cannot be told to send a bearer token, so it gives one as a password, for any user.
std::string as_bearer(const std::string& authorization) {
  if (!authorization.starts_with(kBasicScheme)) return authorization;
  const std::string encoded = authorization.substr(kBasicScheme.size());
  std::string decoded(encoded.size(), '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()),
                      reinterpret_cast<const unsigned char*>(encoded.data()), encoded.size()) < 0) {
    return "";
  }
  decoded.resize(std::min(decoded.find('\0'), decoded.size()));
  return "Bearer " + decoded.substr(decoded.find(':') + 1);
}

bool names_loopback(const std::string& host) {
  const std::optional<HostAndPort> with_port = split_address(host);
  const std::optional<HostAndPort> address = with_port ? with_port : split_address(host + ":80");
  return address && address->is_loopback();
}

void admit(const HttpRequest& request, Gatekeeper& gatekeeper, PageGuards guards) {
  if (guards.client_certificate && !request.has_client_certificate) {
    throw PermissionError("This daemon needs a client certificate from its authority.");
  }
  // Any web site could point its own name at loopback, and have a visitor's browser read the page.
  if (guards.loopback_name && !names_loopback(request.host)) {
    throw PermissionError(
        "Without TLS or tokens, this page answers only to localhost or a loopback address. For "
        "other names, start the daemon with --insecure.");
  }
  try {
    gatekeeper.admit(as_bearer(request.authorization), TokenRole::read);
  } catch (const TokenError&) {
    throw TokenError(
        "Give a valid token as the password, with any user name. `kerntune token create NAME "
        "--role read --db FILE` makes one, where FILE is this daemon's database.");
  }
}

HttpPage farm_page(Daemon& daemon, const HttpRequest&) {
  return html_page(
      page::site_document("Farm", Tab::farm, Updates::live, page::farm_view(daemon.status())));
}

HttpPage results_page(Daemon& daemon, const HttpRequest& request) {
  const ResultQuery query = page::result_query(request.parameters);
  const auto [list, targets] = daemon.reader().results(query);
  return html_page(page::site_document("Results", Tab::results, Updates::none,
                                       page::results_view(query, list, targets)));
}

HttpPage kernel_page(Daemon& daemon, const HttpRequest& request) {
  std::map<std::string, std::string> given = request.parameters;
  const std::optional<KernelRecord> record = daemon.reader().record(given["key"], given["target"]);
  if (!record) return error_page(404, "No such kernel and device are stored.");
  const std::string name = name_with_sizes(record->kernel);
  return html_page(page::site_document(
      name, Tab::none, Updates::live,
      Html::of("<h1>{}</h1>{}", name, page::kernel_view(*record, page::Setting::site))));
}

HttpPage script(Daemon&, const HttpRequest&) {
  return {.body = std::string(page::live_script()), .content_type = "text/javascript"};
}

}  // namespace

std::map<std::string, HttpHandler> status_site(Daemon& daemon, Gatekeeper& gatekeeper,
                                               PageGuards guards) {
  const auto guarded = [&](HttpPage (*make)(Daemon&, const HttpRequest&)) -> HttpHandler {
    return [&, guards, make](const HttpRequest& request) {
      try {
        admit(request, gatekeeper, guards);
        return make(daemon, request);
      } catch (...) {
        const HttpPage failure = failure_page(std::current_exception());
        return error_page(failure.status, failure.body);
      }
    };
  };
  return {{"/", guarded(farm_page)},
          {"/results", guarded(results_page)},
          {"/kernel", guarded(kernel_page)},
          {"/live.js", guarded(script)}};
}

}  // namespace kerntune
