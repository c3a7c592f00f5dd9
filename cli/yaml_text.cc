#include "cli/yaml_text.h"

#include <yaml.h>

#include "absl/strings/match.h"
#include "lib/manifest/scalar.h"

namespace lockstep::cli {
namespace {

int AddScalar(yaml_document_t& document, const Json& value) {
  const std::string text = value.is_string() ? AsString(value) : DumpJson(value);
  yaml_scalar_style_t style = YAML_PLAIN_SCALAR_STYLE;
  if (absl::StrContains(text, '\n')) {
    style = YAML_LITERAL_SCALAR_STYLE;
  } else if (value.is_string() && manifest::TypePlainScalar(text).value_or(Json()) != value) {
    style = YAML_DOUBLE_QUOTED_SCALAR_STYLE;
  }
  return yaml_document_add_scalar(&document, nullptr,
                                  reinterpret_cast<const yaml_char_t*>(text.data()),
                                  static_cast<int>(text.size()), style);
}

int Add(yaml_document_t& document, const Json& value) {
  if (value.is_array()) {
    const int list = yaml_document_add_sequence(&document, nullptr, YAML_BLOCK_SEQUENCE_STYLE);
    for (const Json& item : value) {
      yaml_document_append_sequence_item(&document, list, Add(document, item));
    }
    return list;
  }
  if (!value.is_object()) return AddScalar(document, value);
  const int map = yaml_document_add_mapping(&document, nullptr, YAML_BLOCK_MAPPING_STYLE);
  for (const auto& [key, member] : value.items()) {
    const int name = AddScalar(document, key);
    yaml_document_append_mapping_pair(&document, map, name, Add(document, member));
  }
  return map;
}

int Append(void* text, unsigned char* bytes, size_t size) {
  static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
  return 1;
}

}  // namespace

std::string YamlText(const Json& value) {
  std::string text;
  if (value.is_null()) return text;
  yaml_document_t document;
  yaml_document_initialize(&document, nullptr, nullptr, nullptr, 1, 1);
  Add(document, value);
  yaml_emitter_t emitter;
  yaml_emitter_initialize(&emitter);
  yaml_emitter_set_output(&emitter, Append, &text);
  yaml_emitter_set_unicode(&emitter, 1);
  yaml_emitter_set_width(&emitter, -1);
  // It frees the document.
  yaml_emitter_dump(&emitter, &document);
  yaml_emitter_delete(&emitter);
  return text;
}

}  // namespace lockstep::cli
