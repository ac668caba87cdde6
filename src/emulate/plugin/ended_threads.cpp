#include "emulate/plugin/ended_threads.h"

#include <array>
#include <utility>

// QEMU's own functions, which not every build exports.
extern "C" {
[[gnu::weak]] void* qemu_get_cpu(int index);
[[gnu::weak]] void* object_ref(void* object);
[[gnu::weak]] void object_unref(void* object);
[[gnu::weak]] void object_unparent(void* object);
}

namespace branchline::emulate::plugin {
namespace {

// Other threads may still be looking at a processor that has just left QEMU's list.
std::array<void*, 256> ended;
size_t ends = 0;

// QEMU holds the lock under which it also makes threads.
void on_end(QemuPluginId /*id*/, unsigned index) {
  void* const processor = qemu_get_cpu(static_cast<int>(index));
  if (processor == nullptr) return;
  object_ref(processor);
  if (void* const oldest = std::exchange(ended[ends++ % ended.size()], processor)) {
    object_unparent(oldest);
    object_unref(oldest);
  }
}

}  // namespace

void free_ended_threads(QemuPluginId id) {
  if (&qemu_get_cpu != nullptr && &object_ref != nullptr && &object_unref != nullptr &&
      &object_unparent != nullptr) {
    qemu_plugin_register_vcpu_exit_cb(id, on_end);
  }
}

}  // namespace branchline::emulate::plugin
