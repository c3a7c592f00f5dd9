#pragma once

#include <string_view>

#include "lib/manifest/yaml.h"

namespace lockstep {

// The first document of `text`. Throws if there is none.
inline Json Yaml(std::string_view text) {
  return manifest::ParseDocuments(text, "test").value().at(0).value;
}

}  // namespace lockstep
