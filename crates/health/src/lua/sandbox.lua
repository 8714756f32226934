-- Runs before every script. The time limit is a hook between Lua instructions, so this closes
-- each place where a script could catch its error or work where no hook runs.
local check_time, rehearse, real_metatable = ...
local error, pairs, rawget, rawlen, tonumber, type = error, pairs, rawget, rawlen, tonumber, type

-- Nothing reaches files, processes or the environment, and no bytecode is loaded.
dofile, load, loadfile, loadstring, string.dump = nil
os = { date = os.date, difftime = os.difftime, time = os.time }
print = function() end
local libraries = { math = math, os = os, string = string, table = table }
function require(name)
  return libraries[name] or error("there is no module " .. tostring(name), 2)
end

local protected = pcall
local function in_time(...)
  check_time()
  return ...
end
function pcall(...)
  return in_time(protected(...))
end

-- A real message handler would run inside the hook, where hooks are off.
local function handled(handler, succeeded, ...)
  if succeeded then return true, ... end
  return false, (handler(...))
end
function xpcall(body, handler, ...)
  return handled(handler, in_time(protected(body, ...)))
end

-- Hooks are off in finalizers too. Lua 5.1 has none for tables.
local attach = setmetatable
function setmetatable(target, methods)
  if type(methods) == "table" and rawget(methods, "__gc") ~= nil then
    error("__gc is not available", 2)
  end
  return attach(target, methods)
end

-- A sparse table, or one with __len, can claim a length of billions, and these would walk it all.
for _, name in pairs({ "insert", "remove", "sort" }) do
  local original = table[name]
  table[name] = function(list, ...)
    if type(list) ~= "table" then error("table expected, got " .. type(list), 2) end
    local methods = real_metatable(list)
    if rawlen(list) > 4e6 or methods ~= nil and rawget(methods, "__len") then
      error("table." .. name .. " needs a plain list, without __len", 2)
    end
    return original(list, ...)
  end
end

-- Repeating nothing takes time but no memory.
local rep = string.rep
function string.rep(text, count)
  return text == "" and "" or rep(text, count)
end

-- A pattern can backtrack for years, so each search is first rehearsed against the clock.
local find, gmatch, gsub, match = string.find, string.gmatch, string.gsub, string.match
local function prepare(text, pattern, start, every)
  for _, argument in pairs({ type(text), type(pattern) }) do
    if argument ~= "string" and argument ~= "number" then error("string expected, got " .. argument, 3) end
  end
  start = tonumber(start) or 1
  if start < 0 then start = #(text .. "") + start + 1 end
  rehearse(text, pattern, start < 1 and 0 or start - start % 1 - 1, every)
end
function string.find(text, pattern, start, plain)
  prepare(text, plain and type(pattern) == "string" and gsub(pattern, "%p", "%%%0") or pattern, start, false)
  return find(text, pattern, start, plain)
end
function string.match(text, pattern, start)
  prepare(text, pattern, start, false)
  return match(text, pattern, start)
end
function string.gmatch(text, pattern)
  -- Here a leading ^ is an ordinary character.
  prepare(text, type(pattern) == "string" and gsub(pattern, "^^", "%%^") or pattern, 1, true)
  return gmatch(text, pattern)
end
function string.gsub(text, pattern, ...)
  prepare(text, pattern, 1, true)
  return gsub(text, pattern, ...)
end

-- Names from Lua 5.1.
unpack, math.mod, string.gfind = table.unpack, math.fmod, string.gmatch
function table.getn(list) return #list end
function table.maxn(list)
  local largest = 0
  for key in pairs(list) do
    if type(key) == "number" and key > largest then largest = key end
  end
  return largest
end
