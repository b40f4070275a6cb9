export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export const formatClockTime = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });

export function formatDateTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return `${isToday ? "Today" : date.toLocaleDateString([], { dateStyle: "medium" })}, ${formatClockTime(time)}`;
}

export function formatDuration(durationS) {
  const seconds = Math.round(durationS);
  if (seconds < 60) return `${seconds} s`;
  return `${Math.floor(seconds / 60)} min` + (seconds % 60 ? ` ${seconds % 60} s` : "");
}
