#include "lib/base/packed_map.h"

#include "gtest/gtest.h"

namespace lockstep {
namespace {

TEST(PackedMap, KeepsAnyBytesAndFindsOnlyKeys) {
  const StringMap map = {{"", "no key"},
                         {"a", "b"},
                         {"empty", ""},
                         {std::string("nul\0", 4), std::string("\0\0\0\0\xff", 5)},
                         {"long", std::string(70'000, 'x')}};
  const PackedMap packed(map);
  EXPECT_EQ(packed.Unpack(), map);
  for (const auto& [key, value] : map) EXPECT_EQ(packed.Get(key), value);
  EXPECT_EQ(packed.Get("b"), "");
  EXPECT_EQ(packed.Get("nul"), "");
}

TEST(PackedMap, IsEqualOnlyForEqualMaps) {
  EXPECT_EQ(PackedMap(), PackedMap(StringMap()));
  EXPECT_EQ(PackedMap(StringMap{{"a", "bc"}}), PackedMap(StringMap{{"a", "bc"}}));
  EXPECT_NE(PackedMap(StringMap{{"a", "bc"}}), PackedMap(StringMap{{"ab", "c"}}));
}

}  // namespace
}  // namespace lockstep
