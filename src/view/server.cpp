#include "view/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <netinet/in.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace branchline::view {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr size_t kLongestHeaders = 1 << 20;  // a C++ function's name can be long

// Any port will do, since `ssh -L` may bring it to another.
bool is_local(const char* header) {
  std::string_view host = header != nullptr ? header : "";
  const size_t colon = host.rfind(':');
  if (colon != host.npos && host.find_first_not_of("0123456789", colon + 1) == host.npos) {
    host = host.substr(0, colon);
  }
  return host == kLoopback || host == "localhost" || host == "[::1]";
}

// Its time does not tell how much of a guess is right.
bool is_same_secret(std::string_view guess, std::string_view secret) {
  if (guess.size() != secret.size()) return false;
  unsigned difference = 0;
  for (size_t at = 0; at < secret.size(); ++at) difference |= guess[at] ^ secret[at];
  return difference == 0;
}

}  // namespace

std::string make_token() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) throw system_error("cannot make a token");
  return hex_digits(bytes);
}

Server::Server(uint16_t port, std::string token, Handler handler)
    : token_(std::move(token)),
      handler_(std::move(handler)),
      base_(event_base_new(), event_base_free),
      http_(base_ ? evhttp_new(base_.get()) : nullptr, evhttp_free) {
  event_set_log_callback([](int /*severity*/, const char* /*text*/) {});
  evhttp_bound_socket* const socket =
      http_ ? evhttp_bind_socket_with_handle(http_.get(), kLoopback, port) : nullptr;
  sockaddr_in bound{};
  socklen_t size = sizeof bound;
  if (socket == nullptr || getsockname(evhttp_bound_socket_get_fd(socket),
                                       reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    throw system_error(fmt::format("cannot listen on port {}", port));
  }
  port_ = ntohs(bound.sin_port);
  evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET);
  evhttp_set_max_headers_size(http_.get(), kLongestHeaders);
  evhttp_set_max_body_size(http_.get(), 0);
  evhttp_set_gencb(
      http_.get(),
      [](evhttp_request* request, void* self) { static_cast<Server*>(self)->serve(request); },
      this);
}

std::string Server::address() const {
  return fmt::format("http://{}:{}/?token={}", kLoopback, port_, token_);
}

void Server::run(const std::function<void()>& on_ready) {
  const auto stop = [](int /*signal*/, short /*what*/, void* base) {
    event_base_loopbreak(static_cast<event_base*>(base));
  };
  std::vector<std::unique_ptr<event, void (*)(event*)>> signals;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    signals.emplace_back(evsignal_new(base_.get(), signal, stop, base_.get()), event_free);
    event_add(signals.back().get(), nullptr);
  }
  on_ready();
  event_base_dispatch(base_.get());
}

Reply Server::reply_to(evhttp_request* request) const {
  const evhttp_uri* const uri = evhttp_request_get_evhttp_uri(request);
  const char* const path = evhttp_uri_get_path(uri);
  Request parsed{path != nullptr ? path : ""};
  evkeyvalq pairs{};
  if (const char* query = evhttp_uri_get_query(uri); evhttp_parse_query_str(query, &pairs) == 0) {
    for (const evkeyval* pair = pairs.tqh_first; pair != nullptr; pair = pair->next.tqe_next) {
      parsed.parameters.emplace(pair->key, pair->value);
    }
    evhttp_clear_headers(&pairs);
  }
  const auto token = parsed.parameters.extract("token");
  if (token.empty() || !is_same_secret(token.mapped(), token_) ||
      !is_local(evhttp_find_header(evhttp_request_get_input_headers(request), "Host"))) {
    return {403, "text/plain", "Open the whole address that 'branchline view' printed.\n"};
  }
  try {
    return handler_(parsed);
  } catch (const std::exception& error) {
    return {400, "text/plain", printable(error.what())};
  }
}

void Server::serve(evhttp_request* request) const {
  const Reply reply = reply_to(request);
  evkeyvalq* const headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", fmt::format("{}; charset=utf-8", reply.type).c_str());
  evhttp_add_header(headers, "Content-Security-Policy",
                    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                    "img-src data:; frame-ancestors 'none'");
  evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
  evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
  evhttp_add_header(headers, "Cache-Control", "no-store");
  evbuffer_add(evhttp_request_get_output_buffer(request), reply.body.data(), reply.body.size());
  evhttp_send_reply(request, reply.status, nullptr, nullptr);
}

}  // namespace branchline::view
