-- What is traced: routes on a grid, a ledger, a calculator and some text.
local seed = 7
local function random(n)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 65536 % n + 1
end

local Heap = {}
Heap.__index = Heap
function Heap.new() return setmetatable({size = 0}, Heap) end
function Heap:push(item)
  local at = self.size + 1
  self.size = at
  while at > 1 and self[at // 2].cost > item.cost do
    self[at] = self[at // 2]
    at = at // 2
  end
  self[at] = item
end
function Heap:pop()
  local top, last, at = self[1], self[self.size], 1
  self[self.size] = nil
  self.size = self.size - 1
  while at * 2 <= self.size do
    local child = at * 2
    if child < self.size and self[child + 1].cost < self[child].cost then child = child + 1 end
    if last.cost <= self[child].cost then break end
    self[at] = self[child]
    at = child
  end
  if self.size > 0 then self[at] = last end
  return top
end

local function route(side)
  local heights, best, heap = {}, {}, Heap.new()
  for i = 1, side * side do heights[i] = random(90) / 10 end
  heap:push({cell = 1, cost = 0.0})
  while heap.size > 0 do
    local here = heap:pop()
    if not best[here.cell] then
      best[here.cell] = here.cost
      for _, step in ipairs({1, -1, side, -side}) do
        local cell = here.cell + step
        if heights[cell] and not best[cell] then
          local climb = heights[cell] - heights[here.cell]
          heap:push({cell = cell, cost = here.cost + math.sqrt(1.0 + climb * climb)})
        end
      end
    end
  end
  return math.floor(best[side * side])
end

local function ledger(entries)
  local lines, totals, names = {}, {}, {}
  for i = 1, entries do
    lines[#lines + 1] = string.format("%d;account%d;%d", i, random(60), random(5000))
  end
  for name, amount in table.concat(lines, "\n"):gmatch("%d+;(%w+);(%d+)") do
    totals[name] = (totals[name] or 0) + tonumber(amount)
  end
  for name in pairs(totals) do table.insert(names, name) end
  table.sort(names, function(a, b) return totals[a] > totals[b] or totals[a] == totals[b] and a < b end)
  return totals[names[1]]
end

local function formula(depth)
  if depth == 0 then return tostring(random(9)) end
  local at = random(3)
  return "(" .. formula(depth - 1) .. ("+-*"):sub(at, at) .. formula(depth - 1) .. ")"
end

local function compile(text, at)
  if text:byte(at) ~= 40 then
    local value = tonumber(text:sub(at, at))
    return function() return value end, at + 1
  end
  local left, middle = compile(text, at + 1)
  local right, close = compile(text, middle + 1)
  local operator = text:sub(middle, middle)
  if operator == "+" then return function() return left() + right() end, close + 1 end
  if operator == "-" then return function() return left() - right() end, close + 1 end
  return function() return left() * right() % 1009 end, close + 1
end

local function calculate()
  local evaluate, sum = compile(formula(8), 1), 0
  for _ = 1, 12 do sum = sum + evaluate() end
  return sum
end

local function primes(limit)
  local composite, count = {}, 0
  for i = 1, limit do composite[i] = false end
  for i = 2, limit do
    if not composite[i] then
      count = count + 1
      for multiple = i * i, limit, i do composite[multiple] = true end
    end
  end
  return count
end

local function shout(count)
  local words = {}
  for i = 1, count do words[i] = string.char(96 + random(26)):rep(random(4)) .. "ing" end
  local text = table.concat(words, " "):gsub("%a+", function(word) return word:upper():reverse() end)
  return #text + (text:find("GNIQQ", 1, true) or 0)
end

local total = 0
for _ = 1, tonumber(arg[1]) do
  total = total + route(20) + ledger(400) + calculate() + primes(6000) + shout(400)
end
print(total)
