#include <optional>

#include "base/error.h"
#include "base/input_file.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/terminal.h"
#include "view/browser.h"
#include "view/viewer.h"

namespace branchline::cli {

int view_command(Arguments arguments, Warnings& warnings) {
  uint16_t port = 0;
  bool stays_closed = false;
  Options options(
      "usage: branchline view [OPTIONS]\n\n"
      "Serves a page to explore a recording of any size, on this machine alone. Ctrl-C ends it.");
  options.value("port", "N", "listen on this port (default: any that is free)",
                [&](std::string_view text) { port = number(text, 0, UINT16_MAX); });
  options.flag("no-open", "only print the address", stays_closed);
  const DecodeOptions decoding(options, "", DecodeOptions::Filters::kNone);
  options.parse_all(arguments);
  const query::SessionOptions session = decoding.session_options();
  if (is_pipe(session.source.path)) {
    throw Error("a pipe can be read only once; save the recording in a file");
  }

  const std::string token = view::make_token();
  std::optional<view::Viewer> viewer;
  view::Server server(port, token,
                      [&](const view::Request& request) { return viewer->answer(request); });
  viewer.emplace(session, warnings, token);
  std::optional<view::Browser> browser;
  server.run([&] {
    write_output(server.address() + '\n');
    if (!stays_closed) browser.emplace(server.address());
  });
  return 0;
}

}  // namespace branchline::cli
