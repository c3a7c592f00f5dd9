// Estimates of the memory that an input takes once it is parsed, made without parsing it. Size
// alone does not bound that: two bytes of text or of a message can become two hundred.
#pragma once

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace lockstep::rpc {

// Of text that may be JSON: its size, and 100 bytes for each comma and opening bracket.
size_t WeightOfText(std::string_view text);

// Of a serialised message of this type, whose strings may be JSON. INVALID_ARGUMENT if it is not
// a message. REQUIRES: `type` does not contain itself.
absl::StatusOr<size_t> WeightOfMessage(const google::protobuf::Descriptor& type,
                                       google::protobuf::io::ZeroCopyInputStream& bytes);

}  // namespace lockstep::rpc
