// Filters that write a value for another reader, or read one back: JSON, YAML, base64, digests,
// URLs, HTML and the shell.

#include <openssl/evp.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "lib/jinja/builtins.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/print.h"
#include "lib/jinja/serialize.h"
#include "lib/jinja/text.h"
#include "utf8_validity.h"

namespace jinja {
namespace {

bool IsAlphanumericOr(char c, std::string_view others) {
  return absl::ascii_isalnum(c) || others.find(c) != kNowhere;
}

// Ansible hands the options of its JSON and YAML filters to Python by name.
void RequireNamesAfter(const Call& call, size_t positional) {
  if (call.arguments.positional.size() > positional) Unsupported("an option without its name");
}

std::optional<std::string_view> Indentation(const Call& call, Value indent) {
  if (indent.is_none()) return std::nullopt;
  return (indent.is_string() ? indent : call.Keep(Repeat(" ", IntOf(indent)))).string();
}

template <bool kNice>
Value AnsibleJson(Call& call) {
  RequireNamesAfter(call, kNice ? 3 : 1);
  JsonStyle style{.indent = Indentation(call, call.Find(1).value_or(kNice ? Value(4) : Value())),
                  .sort_keys = call.Flag(2, kNice),
                  .only_ascii = call.Flag(3, true)};
  if (style.indent || kNice) style.comma = ",";
  if (!kNice && !call[4].is_none()) {
    const std::vector<Value> separators = call.Items(4);
    if (separators.size() != 2) Fail("there must be two separators");
    style.comma = StringOf(separators[0]);
    style.colon = StringOf(separators[1]);
  }
  return call.Keep(ToJson(call.runtime, call[0], style));
}

Value HtmlSafeJson(Call& call) {
  if (call[0].is(Type::kRange)) Mistyped("a list", call[0]);
  JsonStyle style{.indent = Indentation(call, call[1]), .sort_keys = true};
  if (style.indent) style.comma = ",";
  const std::string json =
      absl::StrReplaceAll(ToJson(call.runtime, call[0], style),
                          {{"<", "\\u003c"}, {">", "\\u003e"}, {"&", "\\u0026"}, {"'", "\\u0027"}});
  return call.Keep(json).AsMarkup();
}

template <bool kNice>
Value AnsibleYaml(Call& call) {
  RequireNamesAfter(call, kNice ? 2 : 1);
  const auto small = [&](size_t parameter, int fallback) {
    return static_cast<int>(std::clamp<int64_t>(call.Int(parameter, fallback), -1, kMaxBytes));
  };
  YamlStyle style{.indent = small(1, kNice ? 4 : 2),
                  .width = small(2, 80),
                  .sort_keys = call.Flag(4, true),
                  .explicit_start = call.Flag(5),
                  .explicit_end = call.Flag(6)};
  const Value flow = call.Find(3).value_or(kNice ? Value(false) : Value());
  if (!flow.is_none()) style.flow = IsTrue(flow);
  return call.Keep(ToYaml(call.runtime, call[0], style));
}

void RequireUtf8Encoding(const Call& call) {
  const std::string name = absl::AsciiStrToLower(call.String(1, "utf-8"));
  if (name != "utf-8" && name != "utf8") Unsupported("an encoding other than UTF-8");
}

Value ToBase64(Call& call) {
  RequireUtf8Encoding(call);
  std::string encoded = absl::Base64Escape(call.Text(0));
  if (call.Flag(2)) absl::StrReplaceAll({{"+", "-"}, {"/", "_"}}, &encoded);
  return call.Keep(encoded);
}

Value FromBase64(Call& call) {
  RequireUtf8Encoding(call);
  std::string encoded(call.Text(0));
  if (call.Flag(2)) absl::StrReplaceAll({{"-", "+"}, {"_", "/"}}, &encoded);
  std::erase_if(encoded, absl::ascii_isspace);
  std::string bytes;
  // Python skips what does not belong, and would so turn a password that is not encoded into
  // another.
  if (!absl::Base64Unescape(encoded, &bytes) || absl::Base64Escape(bytes) != encoded) {
    Unsupported("b64decode of what is not strictly base64");
  }
  if (!utf8_range::IsStructurallyValid(bytes)) Unsupported("b64decode to what is not UTF-8");
  return call.Keep(bytes);
}

std::string Digest(std::string_view algorithm, std::string_view data) {
  constexpr std::string_view kAlgorithms[] = {"md5",    "sha1",   "sha224",
                                              "sha256", "sha384", "sha512"};
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  size_t size = 0;
  if (std::ranges::count(kAlgorithms, algorithm) == 0 ||
      EVP_Q_digest(nullptr, std::string(algorithm).c_str(), nullptr, data.data(), data.size(),
                   digest.data(), &size) == 0) {
    Unsupported("a hash other than md5, sha1, sha224, sha256, sha384 and sha512");
  }
  return {digest.begin(), digest.begin() + size};
}

Value Hash(Call& call) {
  call.runtime.ChargeSteps(16);
  const std::string_view algorithm = call.String(1, call.function.name == "md5" ? "md5" : "sha1");
  return call.Keep(absl::BytesToHexString(Digest(algorithm, call.Text(0))));
}

// Version 5, by default in Ansible's own namespace.
Value ToUuid(Call& call) {
  call.runtime.ChargeSteps(16);
  std::string space;
  const std::string_view written = call.String(1, "361E6D51-FAEC-444A-9079-341386DA8E2E");
  if (!absl::HexStringToBytes(Replace(written, "-", ""), &space) || space.size() != 16) {
    Fail("the namespace is not a UUID");
  }
  std::string bytes = Digest("sha1", absl::StrCat(space, call.Text(0))).substr(0, 16);
  bytes[6] = static_cast<char>((bytes[6] & 0x0F) | 0x50);
  bytes[8] = static_cast<char>((bytes[8] & 0x3F) | 0x80);
  std::string uuid = absl::BytesToHexString(bytes);
  for (const size_t dash : {20, 16, 12, 8}) uuid.insert(dash, "-");
  return call.Keep(uuid);
}

std::string PercentEncoded(std::string_view text, bool in_query) {
  std::string encoded;
  for (const char c : text) {
    if (IsAlphanumericOr(c, in_query ? "_.-~" : "_.-~/")) {
      encoded += c;
    } else {
      Append(encoded, in_query && c == ' ' ? "+" : absl::StrFormat("%%%02X", c & 0xFF));
    }
  }
  return encoded;
}

Value UrlEncode(Call& call) {
  const Value value = call[0];
  if (!value.is_dict() && !value.is_sequence())
    return call.Keep(PercentEncoded(call.Text(0), false));
  std::string query;
  for (const Value item : value.is_dict() ? Pairs(call.runtime, value.dict()) : call.Items(0)) {
    const std::vector<Value> pair = Iterate(call.runtime, item);
    if (pair.size() != 2) Fail("expected pairs");
    Append(query, absl::StrCat(query.empty() ? "" : "&",
                               PercentEncoded(ToText(call.runtime, pair[0]), true), "=",
                               PercentEncoded(ToText(call.runtime, pair[1]), true)));
  }
  return call.Keep(query);
}

std::string HtmlEscaped(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&#34;"}, {"'", "&#39;"}});
}

Value ForceEscape(Call& call) { return call.Keep(HtmlEscaped(call.Text(0))).AsMarkup(); }

Value Escape(Call& call) { return call[0].is_markup() ? call[0] : ForceEscape(call); }

Value XmlAttributes(Call& call) {
  std::string text;
  for (const auto& [key, value] : EntriesOf(call.runtime, call.Map(0), /*sorted=*/false)) {
    if (value.is_none() || IsBlank(value)) continue;
    if (StringOf(key).find_first_of(" \t\n\r\f\v/>=") != kNowhere) Fail("a name is not valid");
    const std::string_view content = ToText(call.runtime, value);
    Append(text, absl::StrCat(
                     !text.empty() || call.Flag(1, true) ? " " : "", HtmlEscaped(key.string()),
                     "=\"", value.is_markup() ? std::string(content) : HtmlEscaped(content), "\""));
  }
  return call.Keep(text);
}

Value ShellQuote(Call& call) {
  const std::string_view text = call[0].is_none() ? "" : call.Text(0);
  const auto is_safe = [](char c) { return IsAlphanumericOr(c, "_@%+=:,./-"); };
  if (!text.empty() && std::ranges::all_of(text, is_safe)) return Value::View(text);
  return call.Keep(absl::StrCat("'", Replace(text, "'", R"('"'"')"), "'"));
}

constexpr std::string_view kYamlParameters =
    "a indent? width? default_flow_style? sort_keys? explicit_start? explicit_end?";

constexpr Function kEncodingFilters[] = {
    {"b64decode", "string encoding? urlsafe?", FromBase64},
    {"b64encode", "string encoding? urlsafe?", ToBase64, kReadsMarkup},
    {"checksum", "data", Hash, kReadsMarkup},
    {"e", "s", Escape, kReadsMarkup},
    {"escape", "s", Escape, kReadsMarkup},
    {"forceescape", "value", ForceEscape, kReadsMarkup},
    {"from_json", "a", [](Call& c) { return FromJson(c.runtime, c.String(0)); }, kReadsMarkup},
    {"from_yaml", "data",
     [](Call& c) { return c[0].is_string() ? FromYaml(c.runtime, c.String(0)) : c[0]; }},
    {"hash", "data hashtype?", Hash, kReadsMarkup},
    {"md5", "data", Hash, kReadsMarkup},
    {"quote", "a", ShellQuote},
    {"safe", "value", [](Call& c) { return Value::View(c.Text(0)).AsMarkup(); }, kReadsMarkup},
    {"sha1", "data", Hash, kReadsMarkup},
    {"to_json", "a indent? sort_keys? ensure_ascii? separators?", AnsibleJson<false>},
    {"to_nice_json", "a indent? sort_keys? ensure_ascii?", AnsibleJson<true>},
    {"to_nice_yaml", kYamlParameters, AnsibleYaml<true>},
    {"to_uuid", "string namespace?", ToUuid},
    {"to_yaml", kYamlParameters, AnsibleYaml<false>},
    {"tojson", "value indent?", HtmlSafeJson, kReadsMarkup},
    {"urlencode", "value", UrlEncode, kReadsMarkup},
    {"xmlattr", "d autospace?", XmlAttributes},
};

}  // namespace

std::span<const Function> EncodingFilters() { return kEncodingFilters; }

}  // namespace jinja
