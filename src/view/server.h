#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct event_base;
struct evhttp;
struct evhttp_request;

namespace branchline::view {

struct Request {
  std::string path;
  std::map<std::string, std::string, std::less<>> parameters;  // without the token
};

struct Reply {
  int status = 200;
  std::string_view type = "application/json";
  std::string body;
};

// 128 random bits, as text.
std::string make_token();

// HTTP on the loopback address. A trace is private, so a request gets nothing unless it has the
// token, which keeps other users out, and a local Host, which keeps other sites' pages out.
class Server {
 public:
  using Handler = std::function<Reply(const Request&)>;

  // Port 0 is any that is free. Throws Error.
  Server(uint16_t port, std::string token, Handler handler);
  Server(const Server&) = delete;

  std::string address() const;
  // Calls `on_ready`, and then serves until SIGINT, SIGTERM or SIGHUP.
  void run(const std::function<void()>& on_ready);

 private:
  Reply reply_to(evhttp_request* request) const;
  void serve(evhttp_request* request) const;

  std::string token_;
  Handler handler_;
  std::unique_ptr<event_base, void (*)(event_base*)> base_;
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_;
  uint16_t port_ = 0;
};

}  // namespace branchline::view
