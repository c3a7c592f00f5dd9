// Blocking sockets, on this machine only.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"

namespace lockstep::e2e {

class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  // After a failure to connect, the socket behaves as one that was closed.
  static Socket ToLoopback(int port);
  static Socket ToPath(const std::string& path);

  // Returns false once the peer has gone.
  bool Send(std::string_view bytes) const;
  // Empty once the peer has gone.
  std::string Receive() const;
  // Wakes any thread that is blocked on it.
  void Shutdown() const;

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// Listens on a free loopback port, and runs `serve` on a thread for each connection.
class SocketServer {
 public:
  using Handler = std::function<void(const Socket&, std::stop_token)>;

  explicit SocketServer(Handler serve);
  ~SocketServer();

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  // Closes the open connections, and asks their handlers to stop.
  void CutConnections();

 private:
  struct Connection {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  void Accept();

  const Handler serve_;
  const Socket listener_;
  int port_ = 0;
  absl::Mutex mu_;
  std::list<Connection> connections_ ABSL_GUARDED_BY(mu_);
  std::thread acceptor_;
};

}  // namespace lockstep::e2e
