// The installed interface, over the client that the command line uses.
#include <fmt/format.h>
#include <kerntune/client.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "client/client.h"
#include "proto/kernel_json.h"
#include "tuner/base/text.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/render/library.h"
#include "tuner/tunable/formula.h"

namespace kerntune::client {
namespace {

template <typename Call>
auto with_public_errors(const Call& call) {
  try {
    return call();
  } catch (const InputError& error) {
    throw Error(Cause::input, error.what());
  } catch (const ConnectionError& error) {
    throw Error(Cause::connection, error.what());
  } catch (const AccessError& error) {
    throw Error(Cause::access, error.what());
  } catch (const kerntune::Error& error) {
    throw Error(Cause::other, error.what());
  }
}

std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  file.peek();  // A folder opens, and fails only here.
  if (!file) throw InputError(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

std::vector<Kernel> all_kernels_of(const Query& query) {
  if (query.file.empty() == query.text.empty()) {
    throw InputError("a query needs either a file or a text");
  }
  const SizeOverrides sizes(query.sizes.begin(), query.sizes.end());
  if (query.file.empty()) return parse_kernels(query.text, "<text>", sizes);
  const std::string text = contents_of(query.file);
  if (!has_suffix(query.file, ".json")) return parse_kernels(text, query.file, sizes);
  if (!sizes.empty()) throw InputError("the sizes of a JSON kernel are fixed");
  return kernels_from_json(text, query.file);
}

std::vector<Kernel> kernels_of(const Query& query) {
  std::vector<Kernel> kernels = all_kernels_of(query);
  if (!query.kernel.empty()) {
    std::erase_if(kernels, [&](const Kernel& kernel) { return kernel.name != query.kernel; });
    if (kernels.empty()) throw InputError(fmt::format("there is no kernel '{}'", query.kernel));
  }
  for (const auto& size : query.sizes) {
    const auto has_it = [&](const Kernel& kernel) {
      return std::ranges::count(kernel.sizes, size.first, &Size::name) > 0;
    };
    if (std::ranges::none_of(kernels, has_it)) {
      throw InputError(fmt::format("no selected kernel has a size '{}'", size.first));
    }
  }
  return kernels;
}

TargetQuery target_of(const Query& query) {
  TargetQuery target{.selector = query.device,
                     .threads = query.threads,
                     .tf32 = query.tf32,
                     .winograd = query.winograd};
  if (query.cold_cache) target.cache = *query.cold_cache ? CacheMode::cold : CacheMode::warm;
  return target;
}

TuneRequest request_of(const Query& query, const Search& search) {
  TuneRequest request{.kernels = tunables_of(kernels_of(query)),
                      .target = target_of(query),
                      .time_limit_seconds = search.seconds,
                      .trials = search.trials,
                      .trial_timeout_seconds = search.trial_timeout_seconds,
                      .search = {.seed = search.seed,
                                 .space = {search.space.begin(), search.space.end()},
                                 .schedule = search.schedule},
                      .retune = search.retune,
                      .priority = search.priority};
  if (!search.strategy.empty()) request.search.strategy = search.strategy;
  return request;
}

Result public_result(const KernelResult& result) {
  return {.kernel = result.kernel,
          .key = result.key,
          .target = result.target ? describe(*result.target) : "",
          .found = result.status == ResultStatus::found,
          .error = result.error,
          .schedule = result.schedule,
          .config = {result.config.begin(), result.config.end()},
          .time_ms = result.time_ms,
          .baseline_ms = result.baseline_ms,
          .trials = result.trials,
          .cached = result.cached,
          .stale = result.stale};
}

std::vector<Result> public_results(const std::vector<KernelResult>& results) {
  std::vector<Result> converted(results.size());
  std::ranges::transform(results, converted.begin(), public_result);
  return converted;
}

}  // namespace

struct Session::State : Client {
  using Client::Client;
};

Session::Session(const std::string& address, const Security& security) {
  const Credentials credentials{security.tls, security.ca_file, security.cert_file,
                                security.key_file, security.token};
  state_ = with_public_errors(
      [&] { return std::make_shared<const State>(address, ClientOptions{credentials}); });
}

std::vector<Result> Session::tune(const Query& query, const Search& search) const {
  const auto on_event = [&](const TuneEvent& event) {
    if (event.has_progress() && search.on_progress) search.on_progress(event.progress().fraction());
  };
  return with_public_errors([&] {
    return public_results(state_->tune(request_of(query, search), {on_event, search.should_stop}));
  });
}

std::vector<Result> Session::lookup(const Query& query) const {
  return with_public_errors([&] {
    return public_results(state_->lookup({tunables_of(kernels_of(query)), target_of(query)}));
  });
}

std::string Session::submit(const Query& query, const Search& search) const {
  return with_public_errors([&] { return state_->submit(request_of(query, search)); });
}

void Session::cancel(const std::string& job) const {
  with_public_errors([&] { state_->cancel(job); });
}

std::optional<Source> Session::source(const Query& query, const std::string& symbol) const {
  return with_public_errors([&]() -> std::optional<Source> {
    const std::vector<Kernel> kernels = kernels_of(query);
    if (kernels.size() != 1) {
      throw InputError(
          fmt::format("source() takes one kernel, but {} are selected", kernels.size()));
    }
    const KernelResult winner =
        state_->lookup({tunables_of(kernels), target_of(query), /*include_program=*/true}).at(0);
    if (winner.status != ResultStatus::found || !winner.target) return std::nullopt;
    Export exported{kernels[0], symbol.empty() ? kernels[0].name : symbol};
    for (size_t i = 0; const KernelPart& part : parts_or_whole(kernels[0])) {
      const KernelResult& own = winner.parts.empty() ? winner : winner.parts.at(i++);
      if (!own.program) return std::nullopt;
      exported.parts.push_back({part.kernel->formula(), *own.program});
    }
    return Source{export_source({&exported, 1}, winner.target->kind), winner.target->flags};
  });
}

}  // namespace kerntune::client
