#include "lib/manifest/credential.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "re2/re2.h"

namespace lockstep::manifest {
namespace {

constexpr auto kVariables =
    std::to_array<std::string_view>({"type", "provider", "username", "password", "host", "hosts",
                                     "port", "vhost", "vhosts", "uri", "transport_url"});

// Our URLs are "scheme://login@host:port,.../vhost?query", with each part percent-encoded.
struct Url {
  explicit Url(std::string_view text) {
    static const LazyRE2 parts = {R"((\w+://)([^/]*)/[^?]*(.*))"};
    RE2::FullMatch(text, *parts, &scheme, &authorities, &query);
  }

  std::string To(std::string_view vhost) const {
    return absl::StrCat(scheme, authorities, "/", UrlEncode(vhost), query);
  }

  std::string scheme;
  std::string authorities;
  std::string query;
};

}  // namespace

bool IsCredentialVariable(std::string_view name) {
  return std::ranges::count(kVariables, name) > 0;
}

bool NamesHostsOrVhosts(std::string_view text) {
  static const LazyRE2 variable = {R"(\bamqp[.\[\]"', ]+([\w-]+[.\[\]"'), ]+)?v?hosts\b)"};
  return RE2::PartialMatch(text, *variable);
}

Json CredentialVariables(const StringMap& data, const std::vector<std::string>& vhosts,
                         CredentialView view) {
  Json variables = data;
  if (view.derived) {
    const Url uri(StringAt(variables, "uri"));
    const Url transport_url(StringAt(variables, "transport_url"));
    variables["hosts"] = Json::array();
    for (const std::string_view authority : absl::StrSplit(transport_url.authorities, ',')) {
      variables["hosts"].push_back(authority.substr(authority.rfind('@') + 1));
    }
    for (const std::string& vhost : vhosts.empty() ? std::vector<std::string>{"/"} : vhosts) {
      Json& urls = variables["vhosts"][vhost] = Json::object();
      if (view.secret) urls = {{"uri", uri.To(vhost)}, {"transport_url", transport_url.To(vhost)}};
    }
  }
  for (const char* key : marks::kSecretKeys) {
    if (!view.secret) variables.erase(key);
  }
  return variables;
}

}  // namespace lockstep::manifest
