#include "tests/e2e/harness/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {
namespace {

Socket NewSocket(int family) {
  Socket result(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  // Accepted sockets inherit it.
  setsockopt(result.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return result;
}

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

template <typename Address>
Socket Connect(int family, const Address& address) {
  Socket result = NewSocket(family);
  if (connect(result.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address)) {
    return Socket(-1);
  }
  return result;
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::ToLoopback(int port) { return Connect(AF_INET, Loopback(port)); }

Socket Socket::ToPath(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return Connect(AF_UNIX, address);
}

bool Socket::Send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

std::string Socket::Receive() const {
  std::array<char, 65536> buffer;
  const ssize_t size = recv(descriptor_, buffer.data(), buffer.size(), 0);
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

void Socket::Shutdown() const { shutdown(descriptor_, SHUT_RDWR); }

SocketServer::SocketServer(Handler serve)
    : serve_(std::move(serve)), listener_(NewSocket(AF_INET)) {
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const int descriptor = listener_.descriptor();
  if (bind(descriptor, generic, size) || listen(descriptor, SOMAXCONN) ||
      getsockname(descriptor, generic, &size)) {
    throw Failure("cannot listen on loopback");
  }
  port_ = ntohs(address.sin_port);
  acceptor_ = std::thread(&SocketServer::Accept, this);
}

SocketServer::~SocketServer() {
  listener_.Shutdown();
  acceptor_.join();
  CutConnections();
}

void SocketServer::CutConnections() {
  const absl::MutexLock lock(mu_);
  for (Connection& connection : connections_) connection.thread.request_stop();
}

void SocketServer::Accept() {
  while (true) {
    Socket client(accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client.descriptor() < 0) return;
    const absl::MutexLock lock(mu_);
    connections_.remove_if([](const Connection& connection) { return connection.done.load(); });
    Connection& connection = connections_.emplace_back();
    connection.thread =
        std::jthread([this, &connection, client = std::move(client)](std::stop_token stop) {
          const std::stop_callback cut(stop, [&] { client.Shutdown(); });
          serve_(client, stop);
          client.Shutdown();
          connection.done = true;
        });
  }
}

}  // namespace lockstep::e2e
