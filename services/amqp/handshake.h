// The client's side of opening and closing an AMQP 0-9-1 connection, without any I/O.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/base/secret.h"

namespace lockstep::amqp {

struct Frame {
  uint8_t type = 0;
  // Points into the parsed bytes.
  std::string_view payload;
  // Of the whole frame.
  size_t size = 0;
};

// The first frame of `bytes`, or none while it is incomplete. NotAMQP if it never can be one.
absl::StatusOr<std::optional<Frame>> ParseFrame(std::string_view bytes);

struct Login {
  std::string username;
  Secret password;
  // At most 255 bytes.
  std::string vhost;
};

// Errors never quote what the peer sent.
class Handshake {
 public:
  explicit Handshake(Login login) : login_(std::move(login)) {}

  // What to send first.
  static std::string_view Greeting();

  // Takes what has arrived, in pieces of any size, and returns what to send.
  std::string Receive(std::string_view bytes);

  // Returns what to send. REQUIRES: open().
  std::string Close();

  // While neither is true, the peer has more to say.
  bool open() const { return state_ == State::kOpen; }
  bool finished() const { return state_ == State::kFinished; }

  // The outcome if the connection ended now: OK, LoginRefused, VhostRefused, NotAMQP, BrokerError
  // or ConnectionLost.
  absl::Status Outcome() const;

 private:
  enum class State { kAwaitStart, kAwaitTune, kAwaitOpenOk, kOpen, kAwaitCloseOk, kFinished };

  absl::StatusOr<std::string> Answer(std::string_view method);
  absl::Status Closed(uint32_t code, std::string_view text) const;

  const Login login_;
  State state_ = State::kAwaitStart;
  std::string unread_;
  std::optional<absl::Status> outcome_;
};

}  // namespace lockstep::amqp
