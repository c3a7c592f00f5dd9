#include "lib/jinja/print.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"
#include "lib/jinja/json.h"
#include "lib/jinja/operators.h"
#include "lib/jinja/text.h"
#include "lib/jinja/unicode.h"

namespace jinja {
namespace {

std::string Escaped(std::string_view character, char quote) {
  const uint32_t code = CodePoint(character);
  if (character[0] == quote || code == '\\') return absl::StrCat("\\", character);
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (IsPrintable(character)) return std::string(character);
  if (code <= 0xFF) return absl::StrFormat("\\x%02x", code);
  return code <= 0xFFFF ? absl::StrFormat("\\u%04x", code) : absl::StrFormat("\\U%08x", code);
}

struct ReprWriter {
  void Write(Value value) {
    const Runtime::Descent descent(runtime);
    switch (value.type()) {
      case Type::kNone:
        return Append(text, "None");
      case Type::kBool:
        return Append(text, IsTrue(value) ? "True" : "False");
      case Type::kInt:
        return Append(text, absl::StrCat(value.integer()));
      case Type::kFloat:
        return Append(text, FloatRepr(value.number()));
      case Type::kString:
        return WriteString(value);
      case Type::kList:
      case Type::kTuple:
        return WriteItems(value);
      case Type::kDict:
        return WriteEntries(value.dict());
      default:
        Unsupported("printing ", Describe(Defined(value).type()));
    }
  }

  void WriteString(Value value) {
    if (value.is_markup()) Unsupported("printing a list or map of text that is escaped for HTML");
    const std::string_view string = value.string();
    const bool has_only_single = string.find('\'') != kNowhere && string.find('"') == kNowhere;
    const char quote = has_only_single ? '"' : '\'';
    text += quote;
    for (const std::string_view each : Characters(string)) Append(text, Escaped(each, quote));
    text += quote;
  }

  void WriteItems(Value value) {
    NotePrinted(value.list().sharing);
    // Ansible leaves alone what it does not know, such as a group and all in it.
    const bool was_output = std::exchange(is_output, is_output && !value.list().is_group);
    const bool as_tuple = value.is(Type::kTuple) && !is_output;
    text += as_tuple ? '(' : '[';
    for (std::string_view separator; const Value item : value.items()) {
      text += std::exchange(separator, ", ");
      Write(item);
    }
    text += !as_tuple ? "]" : value.items().size() == 1 ? ",)" : ")";
    is_output = was_output;
  }

  void WriteEntries(Dict& dict) {
    NotePrinted(dict.sharing);
    text += '{';
    for (std::string_view separator;
         const auto& [key, value] : EntriesOf(runtime, dict, sort_keys)) {
      text += std::exchange(separator, ", ");
      Write(key);
      text += ": ";
      Write(value);
    }
    text += '}';
  }

  void NotePrinted(Sharing& sharing) const {
    if (is_output && sharing == Sharing::kSettled) sharing = Sharing::kFrozen;
  }

  Runtime& runtime;
  bool is_output = false;
  bool sort_keys = false;
  std::string text;
};

std::string_view Print(Runtime& runtime, Value value, bool is_output) {
  if (value.is_string()) return value.string();
  const bool plain = runtime.settings.plain();
  if (IsBlank(value) || (value.is_none() && (plain || is_output))) return "";
  if (plain) return runtime.Keep(ToJson(runtime, value, kCompactJson)).string();
  ReprWriter writer{.runtime = runtime, .is_output = is_output};
  writer.Write(value);
  return runtime.Keep(std::move(writer.text)).string();
}

}  // namespace

std::string_view ToText(Runtime& runtime, Value value) { return Print(runtime, value, false); }

std::string_view ToOutput(Runtime& runtime, Value value) { return Print(runtime, value, true); }

std::string Repr(Runtime& runtime, Value value, bool sort_keys) {
  ReprWriter writer{.runtime = runtime, .sort_keys = sort_keys};
  writer.Write(value);
  runtime.Charge(writer.text.size());
  return std::move(writer.text);
}

std::string FloatRepr(double number) {
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number, format).ptr);
  return fixed && text.find('.') == kNowhere ? text + ".0" : text;
}

std::vector<Dict::Entry> EntriesOf(Runtime& runtime, Dict& dict, bool sorted) {
  runtime.ChargeSteps(dict.size());
  std::vector<Dict::Entry> entries(dict.entries().begin(), dict.entries().end());
  const auto less = [&](Value a, Value b) { return Order(runtime, a, b) < 0; };
  // What came from JSON is in order already.
  if (sorted && !std::ranges::is_sorted(entries, less, &Dict::Entry::first)) {
    std::ranges::stable_sort(entries, less, &Dict::Entry::first);
  }
  return entries;
}

}  // namespace jinja
