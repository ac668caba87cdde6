#include "api/arrow_export.h"

#include <array>
#include <vector>

namespace branchline::api {
namespace {

// The private data of a schema or an array.
template <typename Struct>
struct ArrowNode {
  explicit ArrowNode(size_t child_count = 0) : children(child_count) {
    for (Struct& child : children) pointers.push_back(&child);
  }
  ArrowNode(const ArrowNode&) = delete;
  ~ArrowNode() {
    for (Struct& child : children) {
      if (child.release != nullptr) child.release(&child);
    }
    if (dictionary.release != nullptr) dictionary.release(&dictionary);
  }

  // Completes a struct, which then owns the node.
  static Struct hand_over(std::unique_ptr<ArrowNode> node, Struct made) {
    made.n_children = static_cast<int64_t>(node->children.size());
    made.children = node->pointers.data();
    made.dictionary = node->dictionary.release != nullptr ? &node->dictionary : nullptr;
    made.release = [](Struct* own) {
      delete static_cast<ArrowNode*>(own->private_data);
      own->release = nullptr;
    };
    made.private_data = node.release();
    return made;
  }

  std::vector<Struct> children;
  std::vector<Struct*> pointers;
  Struct dictionary{};
  // Only for an array:
  std::shared_ptr<const tables::Batch> batch;
  std::array<const void*, 3> buffers{};
};

using SchemaNode = ArrowNode<ArrowSchema>;
using ArrayNode = ArrowNode<ArrowArray>;

ArrowArray array_from(std::unique_ptr<ArrayNode> node, size_t length, int buffer_count,
                      size_t null_count = 0) {
  const ArrowArray array{.length = static_cast<int64_t>(length),
                         .null_count = static_cast<int64_t>(null_count),
                         .n_buffers = buffer_count,
                         .buffers = node->buffers.data()};
  return ArrayNode::hand_over(std::move(node), array);
}

ArrowArray column_array(const std::shared_ptr<const tables::Batch>& batch, size_t column) {
  auto node = std::make_unique<ArrayNode>();
  node->batch = batch;
  node->buffers = {batch->validity(column).data(), batch->data(column).data()};
  if (batch->columns()[column].type == tables::Type::kName) {
    const tables::Dictionary& names = batch->dictionary(column);
    auto texts = std::make_unique<ArrayNode>();
    texts->batch = batch;
    texts->buffers = {nullptr, names.offsets().data(), names.text().data()};
    node->dictionary = array_from(std::move(texts), names.size(), 3);
  }
  return array_from(std::move(node), batch->size(), 2, batch->null_count(column));
}

}  // namespace

ArrowSchema arrow_schema(tables::Columns columns) {
  auto table = std::make_unique<SchemaNode>(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    const tables::Type type = columns[i].type;
    auto column = std::make_unique<SchemaNode>();
    if (type == tables::Type::kName) {
      column->dictionary =
          SchemaNode::hand_over(std::make_unique<SchemaNode>(), {.format = "u", .name = ""});
    }
    table->children[i] = SchemaNode::hand_over(
        std::move(column), {.format = format_of(type),
                            .name = columns[i].name,
                            .flags = is_optional(type) ? ARROW_FLAG_NULLABLE : 0});
  }
  return SchemaNode::hand_over(std::move(table), {.format = "+s", .name = ""});
}

ArrowArray arrow_array(const std::shared_ptr<const tables::Batch>& batch) {
  auto table = std::make_unique<ArrayNode>(batch->columns().size());
  for (size_t i = 0; i < table->children.size(); ++i) table->children[i] = column_array(batch, i);
  return array_from(std::move(table), batch->size(), 1);
}

}  // namespace branchline::api
