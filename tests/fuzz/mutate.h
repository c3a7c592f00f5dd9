#pragma once

#include <cstddef>

#include "google/protobuf/message.h"

namespace lockstep::fuzz {

// libFuzzer's own mutation of bytes. Returns the new size.
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

// Changes one field, at any depth, and leaves a message that gRPC would accept. A string that holds
// JSON usually stays JSON, so that the change gets past the parser.
void Mutate(google::protobuf::Message& message, unsigned seed);

}  // namespace lockstep::fuzz
