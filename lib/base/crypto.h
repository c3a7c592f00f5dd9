// Hashes and randomness. All functions are thread-safe.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep {

// Digests and random bytes are raw, not encoded.
std::string Sha256(std::string_view data);
std::string HmacSha256(std::string_view key, std::string_view data);
std::string RandomBytes(size_t count);

// One character per byte, for use in object names: digits and lower-case letters that are hard to
// confuse. Each carries five bits. Generated names depend on this, so it must never change.
std::string ToNameCharacters(std::string_view bytes);

// A name-safe digest. Anyone can compute it, so `data` must not be secret. REQUIRES: length <= 32.
std::string ShortHash(std::string_view data, size_t length = 10);
std::string RandomSuffix(size_t length = 10);

}  // namespace lockstep
