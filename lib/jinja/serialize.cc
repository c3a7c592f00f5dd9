#include "lib/jinja/serialize.h"

#include <yaml.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_replace.h"
#include "lib/jinja/literal.h"
#include "lib/jinja/print.h"
#include "lib/jinja/runtime.h"
#include "lib/jinja/text.h"
#include "re2/re2.h"

namespace jinja {
namespace {

// Builds a value from a parser's events.
class Builder {
 public:
  explicit Builder(Runtime& runtime) : runtime_(runtime) {}

  // In a map, keys and values take turns.
  void Add(Value value) {
    runtime_.ChargeSteps(1);
    if (open_.empty()) {
      result_ = value;
    } else if (!open_.back().is_dict()) {
      open_.back().items().push_back(value);
    } else if (key_) {
      open_.back().dict().Set(*std::exchange(key_, std::nullopt), value);
    } else {
      if (!Dict::CanBeKey(value)) Mistyped("a string or a number as a key", value);
      key_ = value;
    }
  }

  void OpenList() { Open(runtime_.MakeList({})); }
  void OpenMap() { Open(runtime_.MakeDict()); }
  void Close() { open_.pop_back(); }

  Value result() const { return result_; }

 private:
  void Open(Value container) {
    if (open_.size() == kMaxNesting) Unsupported("a document that nests so deeply");
    Add(container);
    open_.push_back(container);
  }

  Runtime& runtime_;
  Value result_;
  std::vector<Value> open_;
  std::optional<Value> key_;
};

}  // namespace

namespace {

using Json = nlohmann::json;

struct JsonWriter {
  void Write(Value value) {
    const Runtime::Descent descent(runtime);
    if (value.is_string()) return WriteString(value.string());
    if (value.is_sequence()) {
      return WriteEach('[', value.items(), ']', [&](Value item) { Write(item); });
    }
    if (!value.is_dict()) return Append(text, Scalar(value));
    WriteEach('{', EntriesOf(runtime, value.dict(), style.sort_keys), '}', [&](Dict::Entry entry) {
      WriteString(entry.first.is_string() ? entry.first.string() : Scalar(entry.first));
      Append(text, style.colon);
      Write(entry.second);
    });
  }

  std::string Scalar(Value value) const {
    if (value.is_none()) return "null";
    if (value.is(Type::kBool)) return IsTrue(value) ? "true" : "false";
    if (value.is_int()) return absl::StrCat(value.integer());
    if (!value.is_number()) Unsupported("writing ", Describe(Defined(value).type()), " as JSON");
    return style.python_floats ? FloatRepr(value.number()) : Json(value.number()).dump();
  }

  void WriteString(std::string_view string) {
    Append(text, Json(string).dump(-1, ' ', style.only_ascii, Json::error_handler_t::replace));
  }

  template <typename Items, typename WriteItem>
  void WriteEach(char open, const Items& items, char close, WriteItem write_item) {
    text += open;
    ++depth;
    for (std::string_view separator; const auto& item : items) {
      Append(text, std::exchange(separator, style.comma));
      NewLine();
      write_item(item);
    }
    --depth;
    if (!items.empty()) NewLine();
    text += close;
  }

  void NewLine() {
    if (style.indent) Append(text, "\n" + Repeat(*style.indent, depth));
  }

  Runtime& runtime;
  const JsonStyle& style;
  std::string text = {};
  int depth = 0;
};

// The library's SAX interface.
struct JsonReader {
  bool null() { return Add({}); }
  bool boolean(bool value) { return Add(value); }
  bool number_integer(int64_t value) { return Add(value); }
  bool number_unsigned(uint64_t value) {
    if (value > std::numeric_limits<int64_t>::max()) Unsupported("an integer of more than 63 bits");
    return Add(value);
  }
  bool number_float(double value, const std::string& text) {
    if (text.find_first_of(".eE") == kNowhere) Unsupported("an integer of more than 63 bits");
    return Add(value);
  }
  bool string(std::string& text) { return Add(runtime.Keep(text)); }
  bool key(std::string& text) { return string(text); }
  bool start_array(size_t /*size*/) { return builder.OpenList(), true; }
  bool start_object(size_t /*size*/) { return builder.OpenMap(), true; }
  bool end_array() { return builder.Close(), true; }
  bool end_object() { return end_array(); }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }
  static bool parse_error(size_t, const std::string&, const Json::exception&) { return false; }

  bool Add(Value value) { return builder.Add(value), true; }

  Runtime& runtime;
  Builder builder{runtime};
};

}  // namespace

std::string ToJson(Runtime& runtime, Value value, const JsonStyle& style) {
  JsonWriter writer{runtime, style};
  writer.Write(value);
  return std::move(writer.text);
}

Value FromJson(Runtime& runtime, std::string_view text) {
  JsonReader reader{runtime};
  // The library would take a NUL for the end.
  if (text.find('\0') != kNowhere || !Json::sax_parse(text, &reader)) Fail("the text is not JSON");
  return reader.builder.result();
}

namespace {

enum class Meaning { kString, kNull, kTrue, kFalse, kInt, kFloat, kOther };

// Of text without quotes.
Meaning MeaningOf(std::string_view text) {
  static const std::pair<RE2, Meaning> kForms[] = {
      {"|~|null|Null|NULL", Meaning::kNull},
      {"yes|Yes|YES|true|True|TRUE|on|On|ON", Meaning::kTrue},
      {"no|No|NO|false|False|FALSE|off|Off|OFF", Meaning::kFalse},
      {R"([-+]?(0|[1-9][\d_]*|0[0-7_]+|0b[01_]+|0x[[:xdigit:]_]+))", Meaning::kInt},
      {R"(([-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)([eE][-+]\d+)?)", Meaning::kFloat},
      {R"(<<|=|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))"
       R"(|[-+]?([1-9][\d_]*(:[0-5]?\d)+|\d[\d_]*(:[0-5]?\d)+\.[\d_]*))"
       R"(|\d{4}-\d\d-\d\d)"
       R"(|\d{4}-\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?)",
       Meaning::kOther}};
  for (const auto& [form, meaning] : kForms) {
    if (RE2::FullMatch(text, form)) return meaning;
  }
  return Meaning::kString;
}

bool IsScalar(Value value) { return !value.is_sequence() && !value.is_dict(); }

class YamlWriter {
 public:
  YamlWriter(Runtime& runtime, const YamlStyle& style) : runtime_(runtime), style_(style) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_output(&emitter_, Output, &text_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_indent(&emitter_, style.indent);
    yaml_emitter_set_width(&emitter_, style.width);
  }
  ~YamlWriter() { yaml_emitter_delete(&emitter_); }

  std::string Document(Value value) {
    Emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    Emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, !style_.explicit_start);
    Write(value);
    Emit(yaml_document_end_event_initialize, !style_.explicit_end);
    Emit(yaml_stream_end_event_initialize);
    return std::move(text_);
  }

 private:
  static int Output(void* text, unsigned char* bytes, size_t size) {
    return static_cast<std::string*>(text)->append(bytes, bytes + size).size() <= kMaxBytes;
  }

  template <typename Initialize, typename... Fields>
  void Emit(Initialize initialize, Fields... fields) {
    runtime_.ChargeSteps(4);
    yaml_event_t event;
    if (initialize(&event, fields...) == 0 || yaml_emitter_emit(&emitter_, &event) == 0) TooLarge();
  }

  void Write(Value value) {
    const Runtime::Descent descent(runtime_);
    if (value.is(Type::kRange) || value.is_markup())
      Unsupported("YAML of a range or of escaped text");
    if (IsScalar(value)) return WriteScalar(value);
    const void* identity = value.is_dict() ? static_cast<void*>(&value.dict()) : &value.list();
    if (!written_.insert(identity).second) {
      Unsupported("YAML with the same list or map twice, for which Ansible may write an alias,");
    }
    std::vector<Value> parts;
    if (value.is_dict()) {
      for (const auto& [key, member] : EntriesOf(runtime_, value.dict(), style_.sort_keys)) {
        parts.insert(parts.end(), {key, member});
      }
    } else {
      parts = value.items();
    }
    const bool flow = style_.flow.value_or(std::ranges::all_of(parts, IsScalar));
    if (value.is_dict()) {
      Emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
    } else {
      Emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
    }
    for (const Value part : parts) Write(part);
    Emit(value.is_dict() ? yaml_mapping_end_event_initialize : yaml_sequence_end_event_initialize);
  }

  void WriteScalar(Value value) {
    std::string text =
        value.is_string() ? std::string(value.string()) : ToJson(runtime_, value, {});
    runtime_.Charge(text.size());
    // A float needs its point.
    if (value.is(Type::kFloat) && text.find('.') == kNowhere) text.insert(text.find('e'), ".0");
    const bool may_be_bare = !value.is_string() || MeaningOf(text) == Meaning::kString;
    Emit(yaml_scalar_event_initialize, nullptr, nullptr,
         reinterpret_cast<const yaml_char_t*>(text.data()), static_cast<int>(text.size()),
         may_be_bare, value.is_string(), YAML_PLAIN_SCALAR_STYLE);
  }

  Runtime& runtime_;
  const YamlStyle& style_;
  yaml_emitter_t emitter_{};
  std::string text_;
  absl::flat_hash_set<const void*> written_;
};

Value ReadScalar(Runtime& runtime, const yaml_event_t& event) {
  const auto& scalar = event.data.scalar;
  const std::string_view text(reinterpret_cast<const char*>(scalar.value), scalar.length);
  if (scalar.tag != nullptr) Unsupported("a tag in YAML");
  const Meaning meaning =
      scalar.style == YAML_PLAIN_SCALAR_STYLE ? MeaningOf(text) : Meaning::kString;
  if (meaning == Meaning::kString) return runtime.Keep(std::string(text));
  if (meaning == Meaning::kNull) return {};
  if (meaning == Meaning::kTrue || meaning == Meaning::kFalse) return meaning == Meaning::kTrue;
  const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
  std::optional<Value> number;
  if (meaning == Meaning::kFloat) number = ParseFloat(digits);
  if (meaning == Meaning::kInt) number = ParseInt(digits, 0);
  // That leaves those with a leading zero.
  if (meaning == Meaning::kInt && !number) number = ParseInt(digits, 8);
  if (!number) Unsupported("a date, a merge key or such a number in YAML");
  return *number;
}

}  // namespace

std::string ToYaml(Runtime& runtime, Value value, const YamlStyle& style) {
  runtime.ChargeSteps(32);
  return YamlWriter(runtime, style).Document(value);
}

Value FromYaml(Runtime& runtime, std::string_view text) {
  runtime.ChargeSteps(32 + text.size() / 4);
  yaml_parser_t parser;
  yaml_parser_initialize(&parser);
  const absl::Cleanup delete_parser = [&] { yaml_parser_delete(&parser); };
  const std::string input(text);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(input.data()),
                               input.size());
  Builder builder(runtime);
  for (int documents = 0;;) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) Fail("the text is not YAML");
    const absl::Cleanup delete_event = [&] { yaml_event_delete(&event); };
    switch (event.type) {
      case YAML_DOCUMENT_START_EVENT:
        if (++documents > 1) Fail("the text has more than one document");
        break;
      case YAML_SCALAR_EVENT:
        builder.Add(ReadScalar(runtime, event));
        break;
      case YAML_SEQUENCE_START_EVENT:
        if (event.data.sequence_start.tag != nullptr) Unsupported("a tag in YAML");
        builder.OpenList();
        break;
      case YAML_MAPPING_START_EVENT:
        if (event.data.mapping_start.tag != nullptr) Unsupported("a tag in YAML");
        builder.OpenMap();
        break;
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT:
        builder.Close();
        break;
      case YAML_ALIAS_EVENT:
        Unsupported("an alias in YAML");
      case YAML_STREAM_END_EVENT:
        return builder.result();
      default:
        break;
    }
  }
}

}  // namespace jinja
