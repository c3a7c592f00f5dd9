#include "lib/jinja/json.h"

#include <limits>

#include "lib/jinja/builder.h"
#include "lib/jinja/print.h"
#include "lib/jinja/text.h"

namespace jinja {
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
  std::string text;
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

}  // namespace jinja
