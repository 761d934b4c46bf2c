// Signing in always ends on the first page, so the link that was followed is kept in this tab meanwhile.
(() => {
  const wanted = sessionStorage.getItem("regate-wanted");
  if (!SIGNED_IN) {
    if (!new URLSearchParams(location.search).has("sign_in")) sessionStorage.setItem("regate-wanted", location.href);
  } else if (wanted) {
    sessionStorage.removeItem("regate-wanted");
    if (wanted !== location.href) location.replace(wanted);
  }
})();
