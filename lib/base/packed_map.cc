#include "lib/base/packed_map.h"

#include <array>
#include <bit>
#include <cstdint>

namespace lockstep {
namespace {

using Length = uint32_t;
using LengthBytes = std::array<char, sizeof(Length)>;

void Append(std::string_view text, std::string& bytes) {
  const auto length = std::bit_cast<LengthBytes>(static_cast<Length>(text.size()));
  bytes.append(length.data(), length.size()).append(text);
}

std::string_view Take(std::string_view& rest) {
  LengthBytes length;
  rest.remove_prefix(rest.copy(length.data(), length.size()));
  const std::string_view text = rest.substr(0, std::bit_cast<Length>(length));
  rest.remove_prefix(text.size());
  return text;
}

}  // namespace

PackedMap::PackedMap(const StringMap& map) {
  for (const auto& [key, value] : map) {
    Append(key, bytes_);
    Append(value, bytes_);
  }
  bytes_.shrink_to_fit();
}

std::string_view PackedMap::Get(std::string_view key) const {
  for (std::string_view rest = bytes_; !rest.empty();) {
    const bool found = Take(rest) == key;
    const std::string_view value = Take(rest);
    if (found) return value;
  }
  return "";
}

StringMap PackedMap::Unpack() const {
  StringMap map;
  for (std::string_view rest = bytes_; !rest.empty();) {
    const std::string_view key = Take(rest);
    map.emplace_hint(map.end(), key, Take(rest));
  }
  return map;
}

}  // namespace lockstep
