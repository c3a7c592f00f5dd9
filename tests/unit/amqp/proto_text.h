#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "google/protobuf/text_format.h"

namespace lockstep::amqp {

// Sets the fields that `text` gives, over those of `message`.
template <typename Message>
Message Parse(std::string_view text, Message message = {}) {
  if (!google::protobuf::TextFormat::MergeFromString(text, &message)) {
    throw std::invalid_argument(std::string(text));
  }
  return message;
}

}  // namespace lockstep::amqp
