#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#include "api/private_copies.h"
#include "base/input_watch.h"
#include "base/text.h"
#include "base/warnings.h"

namespace branchline::api {

// What has to be there before a recording's first file is opened. Its tables share it.
struct Reader {
  explicit Reader(bool copies_files)
      : warnings([this](const std::string& text) {
          const std::lock_guard lock(warnings_mutex);
          warning_texts.push_back(printable(text));
        }),
        watch([this, copies_files](int file, const struct stat& status, void* start) {
          if (!copies_files || copies.replace(file, status, start)) return;
          warnings.add("$TMPDIR has no room for a copy of each file, so none may be truncated");
        }) {}

  std::mutex warnings_mutex;
  std::deque<std::string> warning_texts;
  Warnings warnings;
  PrivateCopies copies;
  InputWatch watch;
  std::atomic<uint32_t> interrupts = 0;  // see branchline_interrupt()
};

}  // namespace branchline::api
