#include "lib/kube/no_proxy.h"

#include <arpa/inet.h>

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/process/address.h"

namespace lockstep::kube {
namespace {

// The 4 or 16 bytes of an address. Empty for a name.
std::string AddressBytes(const std::string& host) {
  std::string bytes(16, '\0');
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return bytes.substr(0, 4);
  return inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1 ? bytes : "";
}

// `block` is an address, with or without a prefix length.
bool InBlock(const std::string& address, std::string_view block) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(block, '/');
  const std::string base = AddressBytes(parts.first);
  size_t bits = base.size() * 8;
  if (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &bits)) return false;
  if (base.size() != address.size() || bits > base.size() * 8) return false;
  for (size_t bit = 0; bit < bits; ++bit) {
    if (((base[bit / 8] ^ address[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool Matches(const HostPort& server, std::string_view entry) {
  if (entry == "*" || entry == server.ToString()) return true;
  if (const std::string address = AddressBytes(server.host); !address.empty()) {
    return InBlock(address, entry);
  }
  absl::ConsumeSuffix(&entry, absl::StrCat(":", server.port));
  absl::ConsumePrefix(&entry, "*");
  // A leading dot leaves out the domain itself.
  if (entry.starts_with('.')) return server.host.ends_with(entry);
  return server.host == entry || server.host.ends_with(absl::StrCat(".", entry));
}

}  // namespace

bool BypassesProxy(std::string_view url, std::string_view no_proxy) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(url, "://");
  const std::string authority =
      absl::AsciiStrToLower(parts.second.substr(0, parts.second.find('/')));
  absl::StatusOr<HostPort> server = ParseHostPort(authority);
  if (!server.ok()) server = ParseHostPort(authority + (parts.first == "http" ? ":80" : ":443"));
  if (!server.ok()) return false;
  if (server->IsLoopback()) return true;
  for (const std::string_view entry : absl::StrSplit(no_proxy, ',', absl::SkipWhitespace())) {
    if (Matches(*server, absl::AsciiStrToLower(absl::StripAsciiWhitespace(entry)))) return true;
  }
  return false;
}

}  // namespace lockstep::kube
