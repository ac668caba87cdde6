-- What the builds are judged on: JSON, trees, a puzzle, orbits and an index of words.
local state = 42
local function pick(n)
  state = (state * 48271) % 2147483647
  return state % n + 1
end

local function encode(value, out)
  local kind = type(value)
  if kind == "table" and #value > 0 then
    for i, item in ipairs(value) do
      out[#out + 1] = i == 1 and "[" or ","
      encode(item, out)
    end
    out[#out + 1] = "]"
  elseif kind == "table" then
    local separator = "{"
    for key, item in pairs(value) do
      out[#out + 1] = separator .. '"' .. key .. '":'
      separator = ","
      encode(item, out)
    end
    out[#out + 1] = "}"
  else
    out[#out + 1] = kind == "string" and string.format('"%s"', value) or tostring(value)
  end
  return out
end

local function decode(text, at)
  local first = text:sub(at, at)
  if first == '"' then return text:match('^"([^"]*)"()', at) end
  if first ~= "[" and first ~= "{" then
    local digits, after = text:match("^(%d+)()", at)
    return tonumber(digits), after
  end
  local result = {}
  repeat
    local key = #result + 1
    if first == "{" then key, at = decode(text, at + 1) end
    result[key], at = decode(text, at + 1)
  until text:sub(at, at) ~= ","
  return result, at + 1
end

local function orders(count)
  local list, sum = {}, 0
  for i = 1, count do list[i] = {id = i, buyer = "b" .. pick(500), items = {pick(99), pick(99), pick(99)}} end
  for _, order in ipairs((decode(table.concat(encode(list, {})), 1))) do sum = sum + order.items[2] end
  return sum
end

local Node = {}
Node.__index = Node
local function insert(node, key)
  if node == nil then return setmetatable({key = key}, Node) end
  if key < node.key then node.left = insert(node.left, key) else node.right = insert(node.right, key) end
  return node
end
function Node:height()
  return 1 + math.max(self.left and self.left:height() or 0, self.right and self.right:height() or 0)
end

local function tree(count)
  local root
  for _ = 1, count do root = insert(root, pick(100000)) end
  return root:height()
end

local function queens(size, row, columns)
  if row > size then return 1 end
  local found = 0
  for column = 1, size do
    local free = true
    for earlier = 1, row - 1 do
      local other = columns[earlier]
      if other == column or other - column == row - earlier or column - other == row - earlier then
        free = false
        break
      end
    end
    if free then
      columns[row] = column
      found = found + queens(size, row + 1, columns)
    end
  end
  return found
end

local function orbits(steps)
  local bodies = {}
  for i = 1, 5 do bodies[i] = {x = i * 1.5, y = 0.0, dx = 0.0, dy = 1 / math.sqrt(i * 1.5)} end
  for _ = 1, steps do
    for i = 1, #bodies do
      local body = bodies[i]
      local square = body.x * body.x + body.y * body.y
      local pull = 0.01 / (square * math.sqrt(square))
      body.dx, body.dy = body.dx - body.x * pull, body.dy - body.y * pull
      body.x, body.y = body.x + body.dx * 0.01, body.y + body.dy * 0.01
    end
  end
  return math.floor(bodies[1].x * 100)
end

local function index(count)
  local syllables, parts, seen, words = {"Ka", "lo", "mi", "Ne", "su", "tor"}, {}, {}, {}
  for i = 1, count do parts[i] = syllables[pick(6)] .. syllables[pick(6)] .. syllables[pick(6)] end
  for word in table.concat(parts, ", "):lower():gmatch("%a+") do
    if not seen[word] then words[#words + 1] = word end
    seen[word] = (seen[word] or 0) + 1
  end
  table.sort(words)
  return seen[words[1]] + #words
end

local total = 0
for _ = 1, tonumber(arg[1]) do
  total = total + orders(70) + tree(600) + queens(6, 1, {}) + orbits(250) + index(600)
end
print(total)
