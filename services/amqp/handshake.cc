#include "services/amqp/handshake.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/http/endpoint.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

using namespace std::string_view_literals;

constexpr uint8_t kMethodFrame = 1;
constexpr uint8_t kHeartbeatFrame = 8;
constexpr char kFrameEnd = '\xCE';
constexpr size_t kHeaderBytes = 7;
// The frames of a handshake are a few hundred bytes.
constexpr size_t kMaxPayloadBytes = size_t{128} << 10;

// The connection class, 10, in the upper half, and the method in the lower.
enum Method : uint32_t {
  kStart = 0xA000A,
  kStartOk = 0xA000B,
  kTune = 0xA001E,
  kTuneOk = 0xA001F,
  kOpen = 0xA0028,
  kOpenOk = 0xA0029,
  kClose = 0xA0032,
  kCloseOk = 0xA0033,
};

constexpr uint32_t kReplySuccess = 200;
constexpr uint32_t kAccessRefused = 403;
constexpr uint32_t kNotAllowedCode = 530;

// Reading past the end gives zeros and empty text, and clears `ok`.
struct Reader {
  std::string_view Take(size_t count) {
    ok = ok && count <= rest.size();
    const std::string_view taken = ok ? rest.substr(0, count) : "";
    rest.remove_prefix(taken.size());
    return taken;
  }
  uint32_t Number(size_t bytes) {
    uint32_t number = 0;
    for (const char byte : Take(bytes)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }
  std::string_view ShortString() { return Take(Number(1)); }
  std::string_view LongString() { return Take(Number(4)); }

  std::string_view rest;
  bool ok = true;
};

std::string Number(size_t value, size_t bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string ShortString(std::string_view text) {
  return absl::StrCat(Number(text.size(), 1), text);
}
std::string LongString(std::string_view text) { return absl::StrCat(Number(text.size(), 4), text); }

std::string MethodFrame(Method method, std::string_view arguments) {
  return absl::StrCat(Number(kMethodFrame, 1), Number(0, 2),
                      LongString(absl::StrCat(Number(method, 4), arguments)),
                      std::string(1, kFrameEnd));
}

std::string StartOk(const Login& login) {
  // Without this capability, RabbitMQ refuses a login by hanging up after three seconds.
  const std::string capabilities = absl::StrCat(ShortString("authentication_failure_close"), "t\1");
  const std::string properties =
      absl::StrCat(ShortString("product"), "S", LongString("Lockstep login proof"),
                   ShortString("capabilities"), "F", LongString(capabilities));
  const std::string response =
      absl::StrCat("\0"sv, login.username, "\0"sv, login.password.Reveal());
  return MethodFrame(kStartOk, absl::StrCat(LongString(properties), ShortString("PLAIN"),
                                            LongString(response), ShortString("en_US")));
}

absl::Status NotAmqp() {
  return Refused(kNotAmqp,
                 "the answer is not AMQP 0-9-1; check the port, and whether it needs TLS");
}

}  // namespace

absl::StatusOr<std::optional<Frame>> ParseFrame(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  Reader reader{bytes};
  const auto type = static_cast<uint8_t>(reader.Number(1));
  if (type != kMethodFrame && type != kHeartbeatFrame) return NotAmqp();
  const uint32_t channel = reader.Number(2);
  const size_t size = reader.Number(4);
  if (channel != 0 || size > kMaxPayloadBytes) return NotAmqp();
  const std::string_view payload = reader.Take(size);
  const std::string_view end = reader.Take(1);
  if (!reader.ok) return std::nullopt;
  if (end.front() != kFrameEnd) return NotAmqp();
  return Frame{type, payload, kHeaderBytes + size + 1};
}

std::string_view Handshake::Greeting() { return "AMQP\0\0\x09\x01"sv; }

std::string Handshake::Receive(std::string_view bytes) {
  unread_ += bytes;
  std::string_view rest = unread_;
  std::string reply;
  const auto answer_all = [&]() -> absl::Status {
    while (!finished()) {
      ASSIGN_OR_RETURN(const std::optional<Frame> frame, ParseFrame(rest));
      if (!frame.has_value()) break;
      rest.remove_prefix(frame->size);
      if (frame->type != kMethodFrame) continue;
      ASSIGN_OR_RETURN(const std::string answer, Answer(frame->payload));
      reply += answer;
    }
    return absl::OkStatus();
  };
  if (absl::Status status = answer_all(); !status.ok()) {
    if (!outcome_.has_value()) outcome_ = std::move(status);
    state_ = State::kFinished;
  }
  unread_.erase(0, finished() ? unread_.size() : unread_.size() - rest.size());
  return reply;
}

std::string Handshake::Close() {
  state_ = State::kAwaitCloseOk;
  return MethodFrame(kClose, Number(kReplySuccess, 2) + ShortString("") + Number(0, 4));
}

absl::StatusOr<std::string> Handshake::Answer(std::string_view method) {
  Reader reader{method};
  const uint32_t id = reader.Number(4);
  if (id == kClose) {
    const uint32_t code = reader.Number(2);
    const std::string_view text = reader.ShortString();
    if (!reader.ok) return NotAmqp();
    if (!outcome_.has_value()) outcome_ = Closed(code, text);
    state_ = State::kFinished;
    return MethodFrame(kCloseOk, "");
  }
  if (state_ == State::kAwaitStart && id == kStart) {
    reader.Take(2);       // The version.
    reader.LongString();  // The server's properties.
    const std::string mechanisms = absl::StrCat(" ", reader.LongString(), " ");
    if (!reader.ok) return NotAmqp();
    if (!absl::StrContains(mechanisms, " PLAIN ")) {
      return Refused(kLoginRefused, "the broker does not offer PLAIN logins");
    }
    state_ = State::kAwaitTune;
    return StartOk(login_);
  }
  if (state_ == State::kAwaitTune && id == kTune) {
    const std::string_view channel_and_frame_limits = reader.Take(6);
    if (!reader.ok) return NotAmqp();
    state_ = State::kAwaitOpenOk;
    return MethodFrame(kTuneOk,
                       absl::StrCat(channel_and_frame_limits, /*heartbeat*/ Number(0, 2))) +
           MethodFrame(kOpen, ShortString(login_.vhost) + /*reserved*/ Number(0, 2));
  }
  if (state_ == State::kAwaitOpenOk && id == kOpenOk) {
    outcome_ = absl::OkStatus();
    state_ = State::kOpen;
    return "";
  }
  if (state_ == State::kAwaitCloseOk && id == kCloseOk) {
    state_ = State::kFinished;
    return "";
  }
  return NotAmqp();
}

absl::Status Handshake::Closed(uint32_t code, std::string_view text) const {
  if (state_ == State::kAwaitTune && code == kAccessRefused) {
    return Refused(kLoginRefused, "the broker refused the password of user ",
                   Quoted(login_.username),
                   "; check that the AMQP hosts and the management URL are the same broker");
  }
  if (state_ == State::kAwaitOpenOk && code == kNotAllowedCode) {
    // The password was right, and the user's own clients fill its limit. The reply has no other way
    // of saying so.
    if (absl::StrContains(text, "user connection limit")) return absl::OkStatus();
    return Refused(kVhostRefused, "the broker refused user ", Quoted(login_.username), " on vhost ",
                   Quoted(login_.vhost),
                   absl::StrContains(text, "connection limit") ? ": a connection limit is reached"
                                                               : "; its log says why");
  }
  return WithReason(
      absl::UnavailableError(absl::StrCat("the broker closed the connection with code ", code)),
      kBrokerError);
}

absl::Status Handshake::Outcome() const {
  if (outcome_.has_value()) return *outcome_;
  return WithReason(absl::UnavailableError(state_ == State::kAwaitStart
                                               ? "the peer hung up before it spoke AMQP; check the "
                                                 "port, and whether it needs TLS"
                                               : "the broker hung up during the login"),
                    http::kConnectionLost);
}

}  // namespace lockstep::amqp
